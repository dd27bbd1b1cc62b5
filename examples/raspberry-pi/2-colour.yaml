# A colour matrix for each light, from a ColorChecker.
#   isptune tune 2-colour.yaml --out runs/colour
data:
  charts: {folder: captures/card, dark: captures/dark}
isp:
  command: [python, isp.py, "{config}", "{shot.cct}", "{input}", "{output}"]
  config: runs/shading/tuned/sensor.json
  input_format: dng
  output_format: ppm
  whole_frames: true
  parameters:
    rpi.ccm.ccms[:].ccm: {range: [-1.5, 2.5], shape: matrix}
table: {column: cct, key: ct, knots: [2800, 4000, 6500]}
objective: color_accuracy
metrics: {color_accuracy: {norm: 1}}    # The mean error, so that cyan, which sRGB lacks, does not bend the matrix
budget: 22
