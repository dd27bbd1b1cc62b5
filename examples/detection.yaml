# Tune an ISP for a frozen detector, from boxes alone:
#
#   isptune tune examples/detection.yaml --out runs/detection
#
# It needs the `detection` extra, and downloads DETR (170 MB) once. Point `folder` at your own pictures
# with YOLO labels; docs/detection.md covers COCO labels and real RAW files.
data:
  yolo:
    folder: ../../shared/data/detection
    simulate: {iso: 6400, light: 0.125}
  test_share: 0.5
isp:
  builtin: raw
objective: soft_map         # A smooth stand-in for mAP, which jitters on a few dozen pictures.
metrics:
  soft_map: &detector {size: 240}   # A small input keeps a trial to seconds on a CPU.
  map: *detector
budget: 100
