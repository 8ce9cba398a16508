# A sweep of steering torque for `railloop identify`, in simulation: 6 s at rest, then 9 m at 0.6 m/s.
loop: steering
sweep: true
track:
  sections:
    - {length_m: 10}
    - {length_m: 10, radius_m: 15, turn: right}
