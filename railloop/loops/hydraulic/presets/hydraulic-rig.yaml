# A real cylinder, moved by its joystick or `ctl target`. Edit it to suit, then check and calibrate.
loop: hydraulic
policy: greedy # needs no training, whatever the cylinder
calibration: rig.calibration.json
hydraulics:
  stroke_m: 0.5
  pump_limit_pa: 14000000
  valve_open_s: 0.05
  valve_close_s: 0.1
safety:
  min_position_m: 0.05
  max_position_m: 0.45
  max_pressure_pa: 18000000
couplers:
  io: {make: wago, host: 192.168.1.10, input_words: 8, output_words: 2, input_bits: 4, output_bits: 12}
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
