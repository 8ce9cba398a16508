# A pantograph that holds 100 N against the overhead wire, at 40 m/s.
loop: pantograph
policy: regulator
duration_s: 20
