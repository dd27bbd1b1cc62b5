# RawTherapee as the ISP:  isptune tune examples/rawtherapee.yaml --out runs/rawtherapee
data:
  samples: raw                # Simulated captures. For your own RAW files: `manifest: pairs.csv`.
isp:
  command: [rawtherapee-cli, -q, -Y, -o, "{output}", -p, "{config}", -t, -b16, -c, "{input}"]
  config: rawtherapee.pp3     # Each trial gets a copy, and the run leaves tuned/rawtherapee.pp3.
  input_format: dng
  output_format: tif
  whole_frames: true          # RawTherapee refuses DNGs as small as a crop.
  noisy: false
  parameters:                 # Section.Key. Each starts at its value in the profile.
    Exposure.Compensation: {range: [-1, 2], type: float}    # The profile has 0, which would stay an integer.
    Exposure.Curve: {range: [0, 1], shape: rising, pairs: true}    # It starts with more contrast than the targets.
    Exposure.Saturation: {range: [-50, 50]}
    Sharpening.Amount: {range: [1, 400]}
    Sharpening.Radius: {range: [0.3, 2]}
    Impulse Denoising.Enabled: {choices: [false, true]}
    Impulse Denoising.Threshold: {range: [0, 100], when: {Impulse Denoising.Enabled: true}}
    Directional Pyramid Denoising.Luma: {range: [0, 100]}
    Directional Pyramid Denoising.Ldetail: {range: [0, 100]}
    Directional Pyramid Denoising.Chroma: {range: [0, 100]}
    Directional Pyramid Denoising.Gamma: {range: [1, 3]}
    RAW Bayer.Method: {choices: [amaze, rcd, lmmse, igv]}
    RAW Bayer.CcSteps: {range: [0, 3], type: int}
  constraints:
    - Exposure.Curve[1] == 0     # Black stays black,
    - Exposure.Curve[-1] == 1    # and white stays white.
objective: mse
budget: 100
