# Tune the built-in RAW ISP towards clean targets:  isptune tune examples/pairs.yaml --out runs/pairs
data:
  samples: {kind: raw, iso: 3200, light: 0.7}   # Simulated. For your own: `manifest: pairs.csv`.
isp:
  builtin: raw
objective: mse
budget: 80
