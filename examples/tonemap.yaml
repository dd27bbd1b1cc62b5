# Recover a tone mapper's parameters from examples of its output:
#
#   isptune tune examples/tonemap.yaml --out runs/tonemap
#
# The examples are simulated: the filter renders the sample photos at `setting`, which the tuner never sees.
# `folder: DIR` beside it takes your own photos. For pairs of your own, replace `planted` with `manifest: pairs.csv`.
# Inputs may be EXR or Radiance files.
data:
  planted:
    builtin: local-laplacian
    setting: {levels: 6, alpha: 0.27, beta: 0.7}
    iso: 25
  frames: 3
isp:
  builtin: local-laplacian
objective: mse
budget: 30
# paper-tonemap.yaml has the paper's U-Net in place of the closed loop.
