# Tune an ISP on the first third of a sequence, and track people through the rest:
#
#   isptune tune examples/tracking.yaml --out runs/tracking
#
# It needs the `detection` extra. Point `folder` at a sequence in MOTChallenge's layout, or a folder of them.
data:
  mot:
    folder: ../../shared/data/tracking/TUD-Campus
    simulate: {iso: 100, light: 0.015625, max_side: 448}
isp:
  builtin: raw
objective: detector_features
metrics:
  map: &detector {size: frame}
  mota: *detector
  idf1: *detector
  id_switches: *detector
budget: 40
