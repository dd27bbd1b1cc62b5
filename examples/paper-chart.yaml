# The main experiment of Tseng and others (2019), at a size that a CPU runs in minutes: a U-Net stands in for
# a RAW ISP, and tunes its registers on the Rainbow chart. The rig is simulated, and LPIPS downloads AlexNet.
# paper-rainbow.yaml is the full scale.
#   isptune tune examples/paper-chart.yaml --out runs/paper-chart
data:
  chart: {lens: 50, iso: 6400}
isp:
  builtin: raw
objective: {lpips: 1, l1: 2}
method: unet
renders: 400                # Too few for the paper's uniform sampling, so the ranges are narrowed first.
budget: 0
