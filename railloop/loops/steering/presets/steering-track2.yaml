# The paper's track 2, simulated at full size: straight, for 20 s at 120 km/h.
loop: steering
policy: steering-full
speed_m_per_s: 33.3333
duration_s: 20
vehicle: {size: full}
track:
  sections:
    - {length_m: 800}
  irregularity: aar5
simulation:
  datum: centreline
