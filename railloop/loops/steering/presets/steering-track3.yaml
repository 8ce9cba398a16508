# The paper's track 3, simulated at full size: R 70 m, for 20 s at 30 km/h.
loop: steering
policy: steering-full
speed_m_per_s: 8.3333
duration_s: 20
vehicle: {size: full}
track:
  sections:
    - {length_m: 30}
    - {length_m: 270, radius_m: 70, transition_m: 20}
  irregularity: aar5
simulation:
  datum: centreline
