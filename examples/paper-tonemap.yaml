# Section 6 of the supplement to Tseng and others (2019), at full scale: recover a tone mapper's parameters from its
# pictures. It needs a GPU and a folder of your own photos; the paper has SUN's, and 5,490 faces.
data:
  planted:
    folder: ../data/photos
    builtin: local-laplacian
    setting: {levels: 6, alpha: 0.27, beta: 0.7}    # To be recovered. The tuner sees only its pictures.
  crop: 256
  crops: 5490
isp:
  builtin: local-laplacian
objective: mse              # For the faces, l1.
method: unet
renders: 5490
budget: 0
unet:
  sampling: uniform
  crops_per_render: 1
  width: 32
  levels: 5
  pack: false
  skip: false
  modulate: false
  patch: 256
  loss: l1                  # For the faces, mse.
  epochs: 200
  steps: null               # An epoch is one pass.
  reuse: 1
  rate: 0.0001
  schedule: constant
  warmup: 0
  clip: null
  starts: 8
