# Tune an ISP for a frozen detector:
#
#   isptune tune examples/detection.yaml --out runs/detection
#
# It needs the `detection` extra, and downloads DETR (170 MB) once. Point `folder` at your own pictures
# with YOLO labels; docs/detection.md covers COCO labels and real RAW files.
data:
  yolo:
    folder: ../../shared/data/detection
    simulate: {iso: 100, light: 0.015625, max_side: 448}   # Six stops under a full exposure.
  test_share: 0.5
  crops: 16                 # Tuning pictures. A trial's time is the detector's on each.
isp:
  builtin: raw
objective: detector_features
metrics:
  map: {size: frame}        # The detector sees the small frames as they are, which suits a CPU.
budget: 40
