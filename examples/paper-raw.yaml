# Section 3 of the supplement to Tseng and others (2019), at full scale, with `raw` in place of their
# hardware ISP. It needs SIDD's RAW images and a GPU, and downloads AlexNet; docs/papers.md says what it costs.
data:
  sidd: {folder: ../data/SIDD_Medium_Raw, kind: raw, camera: GP, lighting: L}
  crop: 1024
  crops: 5000
isp:
  builtin: raw
objective: {lpips: 1, l1: 2}
method: unet
renders: 5000
budget: 0
unet:
  sampling: uniform
  crops_per_render: 1
  width: 32
  levels: 5
  skip: false
  modulate: false
  patch: 1024
  loss: mse
  batch: 12
  epochs: 200
  steps: null               # An epoch is one pass.
  reuse: 1
  rate: 0.0005
  schedule: step
  decay: 0.9                # "90% every 10 epochs"; to 10% would end learning long before epoch 200.
  decay_every: 10
  warmup: 0
  clip: null
  starts: 8
  descent_steps: 8340       # 20 passes over the crops.
  descent_batch: 12
