# Each entry of `experiments` has the keys of a job file, and its results go to data/<name>/.
experiments:
  starter:
    data:
      samples: raw          # Simulated captures. For your own: `manifest: pairs.csv`.
    isp:
      builtin: raw          # For your own: `command: [...]` and `parameters:`.
    objective: mse
    budget: 100
    seed: 0

models: {}                  # MetaISP networks
studies: {}                 # Optimisers compared on test functions
