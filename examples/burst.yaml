# Tune the built-in RAW ISP on tripod bursts: one frame is the input, and the mean of the others its target.
#   python examples/make_bursts.py examples/bursts      (simulated frames; or put your own there)
#   isptune tune examples/burst.yaml --out runs/burst
data:
  burst: bursts # one folder of frames for each scene
isp:
  builtin: raw
objective: mse
budget: 100
