# The maglev paper's benchmark, case 1: from 0.3 m to sin t, within 0.31 m.
loop: maglev
policy: barrier-observer
duration_s: 20
vehicle:
  kind: benchmark
  start_position_m: 0.3
  start_speed_m_per_s: 0
safety:
  barrier_m: 0.31
