# Tune the built-in RAW ISP on the Rainbow chart at high gain. The rig is simulated, so this runs offline.
#   isptune tune examples/chart.yaml --out runs/chart
# With a real camera, write `chart: DIR`, where DIR is what `isptune calibrate` wrote. See docs/chart.md.
data:
  chart: {lens: 50, iso: 6400}
isp:
  builtin: raw
objective: mse # The paper's is {lpips: 1, l1: 2}, which downloads AlexNet.
metrics: [detail, color_accuracy, zipper, moire]
limits:
  moire: {max: 8}
budget: 100
