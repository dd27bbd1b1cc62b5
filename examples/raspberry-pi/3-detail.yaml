# Denoising and sharpening, from the printed page at two gains. The finished file is runs/detail/tuned/sensor.json.
#   isptune tune 3-detail.yaml --out runs/detail
data:
  charts: {folder: captures/page, dark: captures/dark}
isp:
  command: [python, isp.py, "{config}", "{shot.cct}", "{input}", "{output}"]
  config: runs/colour/tuned/sensor.json
  input_format: dng
  output_format: ppm
  whole_frames: true
  parameters:
    rpi.sdn.deviation: {range: [0.8, 6.4]}
    rpi.sdn.strength: {range: [0, 1]}
    rpi.sharpen.threshold: {range: [0.1, 4]}
    rpi.sharpen.strength: {range: [0, 2]}
limits:
  mtf50: {min: 0.25}
  overshoot: {max: 15}
  snr: [{iso: 100, min: 31}, {iso: 400, min: 24}]
budget: 15
