# The paper's track through the real drivers. Start `railloop emulate steering-bench` first.
loop: steering
policy: steering-scale
speed_m_per_s: 2.0
calibration: steering-bench.calibration.json
track:
  sections:
    - {length_m: 10}
    - {length_m: 10, radius_m: 15, turn: right}
  run_out_m: 4
devices:
  front_lead: {driver: rf627, port: 28601}
  front_trail: {driver: rf627, port: 28602}
  rear_lead: {driver: rf627, port: 28603}
  rear_trail: {driver: rf627, port: 28604}
  front_left: {driver: cia402, node: 1, rated_torque_nm: 1.91, gear_ratio: 5, counts_per_turn: 10000, emergency_stop_input: 16}
  front_right: {driver: cia402, node: 2, rated_torque_nm: 1.91, gear_ratio: 5, counts_per_turn: 10000}
  rear_left: {driver: cia402, node: 3, rated_torque_nm: 1.91, gear_ratio: 5, counts_per_turn: 10000}
  rear_right: {driver: cia402, node: 4, rated_torque_nm: 1.91, gear_ratio: 5, counts_per_turn: 10000}
buses:
  can: {interface: slcan, channel: "runtime:bench-can"}
emulator: {host: 127.0.0.1, port: 28600}
