# The paper's test track, in simulation: 10 m straight, then 10 m at R 15 m, at 2 m/s.
loop: steering
policy: steering-scale
speed_m_per_s: 2.0
track:
  sections:
    - {length_m: 10}
    - {length_m: 10, radius_m: 15, turn: right}
