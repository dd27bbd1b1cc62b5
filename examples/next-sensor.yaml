# A second sensor, from what examples/pairs.yaml learned. Run that first, then:
#   isptune tune examples/next-sensor.yaml --out runs/next
data:
  samples: {kind: raw, iso: 1600, light: 0.45, pattern: GRBG}   # Simulated.
isp:
  builtin: raw
  start: ../runs/pairs
budget: 5
