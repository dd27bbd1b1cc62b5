# Each entry of `experiments` has the keys of a job file, and its results go to data/<name>/.
# All the captures below are simulated, and the sizes suit two CPU cores. examples/sidd.yaml has real captures.
experiments:
  raw:
    data:
      samples: raw
    isp:
      builtin: raw
    objective: mse
    budget: 50
    seed: 0

  bm3d:                     # With `renders`, the report also has the paper's U-Net beside the default search.
    data:
      samples: srgb
      crops: 4
      test_crops: 12
    isp:
      builtin: bm3d
    objective: mse
    budget: 15
    renders: 32
    unet: {epochs: 4, starts: 2}
    seed: 0

  bm3d-cascade:
    data:
      samples: srgb
      crops: 4
      test_crops: 12
    isp:
      builtin: bm3d-cascade
    objective: mse
    budget: 12
    seed: 0

  look:                     # Match another phone's look, from pictures taken from another viewpoint.
    data:
      looks: warm
      align: true
    isp:
      builtin: raw
    objective: delta_e
    budget: 50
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
    data:
      simulated: {monitor: 10, train: 40, test: 6}
    pretrain: {epochs: 1}
    finetune: {epochs: 3}
    seed: 0

studies: {}
