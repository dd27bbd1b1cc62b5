# Section 2 of the supplement to Tseng and others (2019), at full scale. It needs SIDD's sRGB images,
# the `bm3d` extra and a GPU; docs/papers.md says what it costs.
data:
  sidd: {folder: ../data/SIDD_Medium_Srgb, camera: IP, lighting: N, iso: {min: 201}}
  crop: 512
  crops: 6900
  test_crops: 200
isp:
  builtin: bm3d-2007        # Its own ranges are the extended ones of table 3.
objective: mse
method: unet
# sidd_benchmark: ../data/SIDD_Blocks   # Also scores the validation blocks, and writes the submission.
renders: 6900
budget: 0
unet:
  sampling: uniform
  extrapolate: true         # The paper trains on narrow ranges, and then searches the extended ones.
  crops_per_render: 1
  ranges:                   # Table 1.
    cff: {range: [1, 5]}
    neighborhood: {range: [1, 8], type: int}
  width: 32
  levels: 5
  pack: false
  modulate: false
  patch: 512
  loss: l1
  batch: 20
  epochs: 30
  steps: null               # An epoch is one pass.
  reuse: 1
  rate: 0.0005
  schedule: step
  decay: 0.1
  decay_every: 7
  warmup: 0
  clip: null
  starts: 8
  descent_steps: 3450       # 10 passes over the crops.
  descent_batch: 20
