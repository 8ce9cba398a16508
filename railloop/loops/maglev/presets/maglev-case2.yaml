# The maglev paper's benchmark, case 2: from 0.8 m to sin t, within 0.81 m.
loop: maglev
policy: barrier-observer
duration_s: 20
vehicle:
  kind: benchmark
  start_position_m: 0.8
  start_speed_m_per_s: 0.3
safety:
  barrier_m: 0.81
