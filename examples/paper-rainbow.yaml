# Sections 3 and 7 of the supplement to Tseng and others (2019), at full scale: one capture of the Rainbow chart at
# 5,000 settings, with `raw` in place of their hardware ISP. It needs a GPU, and downloads AlexNet.
# The rig is simulated. With a real camera, write `chart: DIR`, where DIR is what `isptune calibrate` wrote.
data:
  chart: {lens: 50, iso: 1600, width: 1536}    # 16 times the base gain; 1536x1024.
isp:
  builtin: raw
objective: {lpips: 1, l1: 2}
metrics: [detail, color_accuracy, zipper, moire]
method: unet
renders: 5000
budget: 0
landscapes:                 # Figures S.17 to S.19.
  parameters: [demosaic_threshold, ccm_rg, raw_nr_strength]
  points: 500
unet:
  sampling: uniform
  width: 32
  levels: 5
  skip: false
  modulate: false
  patch: 512
  loss: mse
  batch: 12
  epochs: 400
  steps: 375                # One example of each setting that is trained on.
  reuse: 1
  rate: 0.0005
  schedule: step
  decay: 0.9                # "90% every 10 epochs"; to 10% would end learning long before epoch 400.
  decay_every: 10
  warmup: 0
  clip: null
  starts: 8
  descent_steps: 2000
  descent_batch: 12
