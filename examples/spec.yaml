# Tune the built-in RAW ISP to a spec, in two lights, on simulated captures of the printable page and a ColorChecker.
#   isptune tune examples/spec.yaml --out runs/spec
data:
  charts: {simulate: {iso: 800, cct: [2856, 6500]}} # For your own captures: `charts: captures/`.
isp:
  builtin: raw
limits:
  mtf50: {min: 0.28}
  overshoot: {max: 10}
  texture: {min: 0.62}
  snr: {min: 27}
  color_accuracy: {max: 3.5}
budget: 60
