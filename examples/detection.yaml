# Tune an ISP for a frozen detector, from boxes alone:
#
#   isptune tune examples/detection.yaml --out runs/detection
#
# It needs the `detection` extra, and downloads DETR (170 MB) once. Point `folder` at your own pictures
# with YOLO labels; docs/detection.md covers COCO labels and real RAW files.
data:
  yolo:
    folder: ../../shared/data/detection
    simulate: {iso: 6400, light: 0.25, max_side: 320}   # Small frames keep a trial to seconds on a CPU.
  test_share: 0.5
isp:
  builtin: raw
objective: soft_map      # A smooth stand-in for mAP, which jitters on a few dozen pictures.
metrics:
  soft_map: &detector {size: frame}
  map: *detector
budget: 50
