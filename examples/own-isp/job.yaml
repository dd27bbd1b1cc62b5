data:
  charts: {simulate: {iso: 800}}    # For your own RAW files: `charts: captures/`
isp:
  command: [python, my_isp.py, "{config}", "{input}", "{output}"]
  config: sensor.json
  set: {wb.red: "{shot.gain_r}", wb.blue: "{shot.gain_b}"}
  parameters:
    ccm: {range: [-2, 3], shape: matrix}
    denoise.luma: {range: [1, 40]}
    denoise.chroma: {range: [0.5, 3]}
    sharpen.strength: {range: [0, 2]}
limits: {mtf50: {min: 0.25}, overshoot: {max: 15}, snr: {min: 28}, color_accuracy: {max: 4}}
budget: 50
