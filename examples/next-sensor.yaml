data:
  samples: {kind: raw, iso: 1600, light: 0.45, pattern: GRBG}   # The new sensor's; here simulated
isp:
  builtin: raw
  start: ../runs/pairs    # The first sensor's run, relative to this file
budget: 5
