# Each entry of `experiments` has the keys of a job file, and its results go to data/<name>/.
# All the captures below are simulated. To tune BM3D on real ones, replace `samples: srgb` by `sidd: DIR`.
experiments:
  raw:
    data:
      samples: raw
    isp:
      builtin: raw
    objective: mse
    budget: 100
    seed: 0

  bm3d:                     # With `renders`, the report also has the paper's U-Net beside the closed loop.
    data:
      samples: srgb
    isp:
      builtin: bm3d
    objective: mse
    budget: 30
    renders: 64
    seed: 0

  bm3d-cascade:
    data:
      samples: srgb
    isp:
      builtin: bm3d-cascade
    objective: mse
    budget: 20
    seed: 0

  look:                     # Match another phone's look, from pictures taken from another viewpoint.
    data:
      looks: warm
      align: true
    isp:
      builtin: raw
    objective: delta_e
    budget: 100
    seed: 0

  chart:                    # The paper's chart on a simulated monitor rig, at high gain.
    data:
      chart: {lens: 50, iso: 6400}
    isp:
      builtin: raw
    objective: mse
    metrics: [detail, color_accuracy, zipper, moire]
    budget: 60
    seed: 0

  spec:                     # Printed charts in two lights and a spec, with no target image.
    data:
      charts: {simulate: {iso: 800, cct: [2856, 6500]}}
    isp:
      builtin: raw
    limits: {mtf50: {min: 0.3}, overshoot: {max: 10}, texture: {min: 0.6}, snr: {min: 30}, color_accuracy: {max: 3}}
    budget: 60
    seed: 0

models:
  metaisp:
    data: simulated
    seed: 0

studies: {}
