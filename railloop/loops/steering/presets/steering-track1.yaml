# The paper's track 1, simulated at full size: straight, for 20 s at 80 km/h.
loop: steering
policy: steering-full
speed_m_per_s: 22.2222
duration_s: 20
vehicle: {size: full}
track:
  sections:
    - {length_m: 500}
  irregularity: aar5
simulation:
  datum: centreline
