# A five-car maglev train over 5 km at 50 m/s, with gradients, a curve and a tunnel.
loop: maglev
policy: barrier-observer
route:
  stops:
    - {at_m: 5000, dwell_s: 5.5}
  gradients:
    - {from_m: 1000, to_m: 2000, per_mille: 20}
    - {from_m: 3000, to_m: 3800, per_mille: -20}
  curves:
    - {from_m: 2000, to_m: 2800, radius_m: 2000}
  tunnels:
    - {from_m: 2200, to_m: 3200}
