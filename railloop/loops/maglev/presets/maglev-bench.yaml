# The maglev train over 25 m, through the CANopen drivers. Start `railloop emulate maglev-bench` first.
loop: maglev
policy: barrier-observer
route:
  start_m: 0
  speed_limit_m_per_s: 3
  stops:
    - {at_m: 24, dwell_s: 2}
    - {at_m: 25, dwell_s: 2}
  gradients:
    - {from_m: 10, to_m: 100, per_mille: 20}
plant:
  position_noise_m: 0  # the encoder's counts are its only flaw
devices:
  drive: {driver: cia402, node: 1, rated_torque_nm: 35000, gear_ratio: 5, counts_per_turn: 65536, emergency_stop_input: 16}
  position: {driver: cia406, node: 2}
buses:
  can: {interface: slcan, channel: "runtime:maglev-can"}
emulator: {host: 127.0.0.1, port: 28620}
