# A simulated oval of R 15 m. It starts from rest and runs until stopped.
loop: steering
policy: steering-scale
speed_m_per_s: 2.0
track:
  closed: true
  sections:
    - {length_m: 10, transition_m: 2}
    - {length_m: 47.124, radius_m: 15, transition_m: 2}
    - {length_m: 10, transition_m: 2}
    - {length_m: 47.124, radius_m: 15, transition_m: 2}
simulation:
  start_speed_m_per_s: 0
