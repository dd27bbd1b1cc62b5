# MetaISP as published. Copy this entry under `models:` in params.yaml, and point `metaisp:` at the dataset.
# It needs a GPU, and downloads VGG-19. It has not been run on the authors' data. The supplement's tables come from
#
#   python benchmarks/metaisp.py ablations --job examples/paper-metaisp.yaml --only default channel-attention ...
models:
  paper:
    data:
      metaisp: datasets/metaisp
    align: true                 # The paper uses PWC-Net; `align: raft` is the nearest.
    crop: 2688
    patch: 448
    thumbnail: 448
    network:
      size: paper
      illuminant: true
      guide: false
    loss: {l1: 1, vgg: 1, ssim: 0.1, illuminant: 0.1, net: vgg19}   # VGG sees half-size images, as in the authors' code.
    pretrain:
      epochs: 100
      steps: 1646               # 1,463 frames of 36 patches, each seen with one device an epoch.
      batch: 32                 # From the authors' code.
      rate: 1.0e-4
      schedule: linear
      warmup: 0
      clip: null
      pool_mb: 16000
    finetune:
      epochs: 100
      steps: 617                # 137 frames.
      batch: 8                  # From the authors' code,
      rate: 5.0e-5              # as is this. The supplement gives one rate, 1e-4.
      schedule: linear
      warmup: 0
      clip: null
      pool_mb: 16000
      freeze_normalisation: true
