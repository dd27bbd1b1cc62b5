experiments:
  camera: {pool: capture, tag: plain, budget: 1, seed: 0}
  network: {pool: gpu, tag: plain, budget: 1, seed: 0}
  pair:
    pool: capture
    tag: plain
    budget: 1
    seed: 0
    isp: {command: [camera], parameters: {gain: {range: [0, 1]}}, rigs: [left, right]}
