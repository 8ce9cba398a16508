# The paper's track 5, simulated at full size: R 600 m with 80 mm of cant, for 20 s at 100 km/h.
loop: steering
policy: steering-full
speed_m_per_s: 27.7778
duration_s: 20
vehicle: {size: full}
track:
  sections:
    - {length_m: 90}
    - {length_m: 610, radius_m: 600, cant_m: 0.08, transition_m: 60}
  irregularity: aar5
simulation:
  datum: centreline
