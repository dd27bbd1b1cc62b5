# Tune the built-in RAW ISP to a spec, on simulated captures of printed charts in two lights.
#   isptune tune examples/spec.yaml --out runs/spec
data:
  charts: {simulate: {iso: 800, cct: [2856, 6500]}} # For your own captures: `charts: captures/`.
isp:
  builtin: raw
limits:
  mtf50: {min: 0.3}
  overshoot: {max: 10}
  texture: {min: 0.6}
  snr: {min: 30}
  color_accuracy: {max: 3}
budget: 60
