# Tune an ISP on the first third of a sequence, and track people through the rest:
#
#   isptune tune examples/tracking.yaml --out runs/tracking
#
# It needs the `detection` extra. Point `folder` at a sequence in MOTChallenge's layout, or a folder of them.
data:
  mot:
    folder: ../../shared/data/tracking/TUD-Campus
    simulate: {iso: 6400, light: 0.125}
isp:
  builtin: raw
objective: soft_map
metrics:
  soft_map: &detector {size: 240}
  map: *detector
  mota: *detector
  idf1: *detector
  id_switches: *detector
budget: 30
