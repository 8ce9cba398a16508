# The paper's track 4, simulated at full size: R 250 m with 150 mm of cant, for 20 s at 80 km/h.
loop: steering
policy: steering-full
speed_m_per_s: 22.2222
duration_s: 20
vehicle: {size: full}
track:
  sections:
    - {length_m: 70}
    - {length_m: 430, radius_m: 250, cant_m: 0.15, transition_m: 60}
  irregularity: aar5
simulation:
  datum: centreline
