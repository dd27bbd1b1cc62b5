# RawTherapee as the ISP:  isptune tune examples/rawtherapee.yaml --out runs/rawtherapee
data:
  samples: raw                # Simulated captures. For your own RAW files: `manifest: pairs.csv`.
isp:
  command: [rawtherapee-cli, -q, -Y, -o, "{output}", -p, "{config}", -t, -b16, -c, "{input}"]
  template: rawtherapee.pp3   # Filled in for each trial, and passed as {config}.
  input_format: dng
  output_format: tif
  whole_frames: true          # Contrast pivots on the mean of the frame, which a crop lacks.
  noisy: false
  parameters:
    demosaic:          {choices: [amaze, rcd, lmmse, igv], default: amaze}
    false_color:       {range: [0, 3], type: int, default: 0}
    exposure:          {range: [-1, 2], default: 0}
    brightness:        {range: [-40, 40], type: int, default: 0}
    contrast:          {range: [-40, 40], type: int, default: 0}
    saturation:        {range: [-50, 50], type: int, default: 0}
    luma_denoise:      {range: [0, 100], default: 20}
    luma_detail:       {range: [0, 100], default: 50}
    chroma_denoise:    {range: [0, 100], default: 15}
    denoise_gamma:     {range: [1, 3], default: 1.7}
    impulse:           {choices: [false, true], default: true}
    impulse_threshold: {range: [0, 100], type: int, default: 50, when: {impulse: true}}
    sharpen_amount:    {range: [1, 400], type: int, default: 100}
    sharpen_radius:    {range: [0.3, 2], default: 0.5}
objective: mse
budget: 100
