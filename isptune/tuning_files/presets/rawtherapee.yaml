# A RawTherapee profile that looks like the camera's own JPEGs. The run leaves it as tuned/rawtherapee.pp3.
data:
  camera_jpeg: photos    # EDIT: a folder of RAW files from one camera, in one picture style.
isp:
  command: [rawtherapee-cli, -q, -Y, -o, "{output}", -p, "{config}", -t, -b8, -c, "{input}"]
  config: rawtherapee.pp3
  input_format: original    # RawTherapee has its own colour matrix for each camera, so it gets the camera's file.
  output_format: tif
  noisy: false
  parameters:
    Exposure.Compensation: {range: [-1, 1.5]}
    Exposure.Curve: {range: [0, 1], shape: rising, pairs: true, knots: 7}
    Exposure.CurveMode: {choices: [Standard, FilmLike, WeightedStd]}
    Exposure.Saturation: {range: [-50, 50]}
    # The mixer's rows are free to change their sums, which also sets the white balance.
    Channel Mixer.Red: {range: [-400, 1500]}
    Channel Mixer.Green: {range: [-400, 1500]}
    Channel Mixer.Blue: {range: [-400, 1500]}
  constraints:
    - Exposure.Curve[1] == 0     # Black stays black,
    - Exposure.Curve[-1] == 1    # and white stays white.
objective: delta_e
budget: 60
