# Tune an ISP on four frames from the first third of a sequence, and track people through the rest:
#
#   isptune tune examples/tracking.yaml --out runs/tracking
#
# It needs the `detection` extra. Point `folder` at a sequence in MOTChallenge's layout, or a folder of them.
data:
  mot:
    folder: ../../shared/data/tracking/TUD-Campus
    simulate: {iso: 100, light: 0.005, max_side: 448}   # Night: white is 30 electrons.
    tuning_step: 6
isp:
  builtin: raw
objective: detector_features
metrics:
  map: &detector {size: frame}      # Below about 400 pixels, DETR's boxes slip down and to the right.
  mota: *detector
  idf1: *detector
  id_switches: *detector
budget: 40
