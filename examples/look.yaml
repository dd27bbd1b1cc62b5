# Match another phone's look:  isptune tune examples/look.yaml --out runs/look
data:
  looks: warm               # Simulated. For your own: `manifest: pairs.csv`.
  align: true
isp:
  builtin: raw
objective: delta_e
budget: 50
