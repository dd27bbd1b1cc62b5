# Fidelity against structure, and the objective along two registers:
#   isptune tune examples/tradeoff.yaml --out runs/tradeoff
data:
  samples: {kind: raw, iso: 3200}   # Simulated.
isp:
  builtin: raw
tradeoff: [psnr, ssim]
landscapes: [raw_nr_strength, sharpen_fine]
