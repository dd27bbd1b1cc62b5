# Shading tables from flat fields in three lights, at a fixed white balance. First, in this folder:
#   python simulate.py
#   isptune measure captures/dark --into start.json --out sensor.json
#   isptune tune 1-shading.yaml --out runs/shading
data:
  charts: {folder: captures/flat, dark: captures/dark}
isp:
  command: [python, isp.py, "{config}", "{shot.cct}", "{input}", "{output}", "{shot.gain_r}", "{shot.gain_b}"]
  config: sensor.json
  input_format: dng
  output_format: ppm
  set: {"rpi.ccm.ccms[:].ccm": [1, 0, 0, 0, 1, 0, 0, 0, 1]}    # Only while shading is measured
  parameters:
    rpi.alsc.luminance_strength: 1.0
    rpi.alsc.luminance_lut: {range: [1, 4], shape: smooth, default: 1.0}
    rpi.alsc.calibrations_Cr[:].table: {range: [0.5, 4], shape: smooth, default: 1.0}
    rpi.alsc.calibrations_Cb[:].table: {range: [0.5, 4], shape: smooth, default: 1.0}
table: {column: cct, key: ct, knots: [2800, 4000, 6500]}
limits: {shading: {max: 3}, color_shading: {max: 1}}
budget: 20
