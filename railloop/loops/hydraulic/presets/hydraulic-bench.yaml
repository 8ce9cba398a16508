# One lift through the Modbus driver. Start `railloop emulate hydraulic-bench` first.
loop: hydraulic
policy: hydraulic
calibration: hydraulic-bench.calibration.json
duration_s: 13
hydraulics: {valve_open_s: 0.02, valve_close_s: 0.04}
simulation:
  lifts:
    - {load_kg: 120, other_load_pressure_pa: 6000000}
orders:
  - {at_s: 0, kind: target, target_m: 0.4}
couplers:
  io: {make: wago, host: 127.0.0.1, port: 28502, input_words: 8, output_words: 2, input_bits: 4, output_bits: 12}
devices:
  pressure_a: {driver: modbus, input_word: 0, counts: [0, 32760], range: [0, 25000000], broken_wire: status_bits}
  pressure_b: {driver: modbus, input_word: 1, counts: [0, 32760], range: [0, 25000000], broken_wire: status_bits}
  pressure_c: {driver: modbus, input_word: 2, counts: [0, 32760], range: [0, 25000000], broken_wire: status_bits}
  supply_pressure: {driver: modbus, input_word: 3, counts: [0, 32760], range: [0, 25000000], broken_wire: status_bits}
  other_load_pressure: {driver: modbus, input_word: 4, counts: [0, 32760], range: [0, 25000000], broken_wire: status_bits}
  position: {driver: modbus, input_word: 5, counts: [0, 32760], range: [0, 0.5], broken_wire: status_bits}
  joystick: {driver: modbus, input_word: 6, counts: [0, 32760], range: [-1.25, 1.25], broken_wire: status_bits}
  emergency_stop: {driver: modbus, input_bit: 0, inverted: true}
  spool: {driver: modbus, output_word: 0, counts: [-32767, 32767], range: [-0.006, 0.006], safe: 0}
  valve_a_port_a: {driver: modbus, output_bit: 0}
  valve_a_port_r: {driver: modbus, output_bit: 1}
  valve_b_port_a: {driver: modbus, output_bit: 2}
  valve_b_port_b: {driver: modbus, output_bit: 3}
  valve_c_port_a: {driver: modbus, output_bit: 4}
  valve_c_port_r: {driver: modbus, output_bit: 5}
  valve_d_port_b: {driver: modbus, output_bit: 6}
emulator: {host: 127.0.0.1, port: 28610}
