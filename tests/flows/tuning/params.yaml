experiments:
  gain:
    data: {manifest: data/pairs/pairs.csv}
    isp:
      command: [python, -S, gain.py, "{input}", "{output}", "{gain}", "{lift}"]
      input_format: npy
      output_format: npy
      noisy: false
      parameters:
        gain: {range: [0.5, 2], default: 1}
        lift: {range: [-0.1, 0.1], default: 0}
    objective: mse
    budget: 10

models: {}
studies: {}
