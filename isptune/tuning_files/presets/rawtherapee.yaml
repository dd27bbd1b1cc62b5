# A RawTherapee profile that looks like the camera's own JPEGs. The run leaves it as tuned/rawtherapee.pp3.
data:
  camera_jpeg:
    folder: {photos}
    files: 10    # The most that are used
    one_shot: true    # One call renders crops of all the files
    raw: {matrix: {matrix}}    # The program's own for this camera    #? measured
isp:
  command: [rawtherapee-cli, -q, -Y, -o, "{output}", -p, "{config}", -t, -b16, -c, "{input}"]
  config: rawtherapee.pp3
  input_format: dng    # Crops of the RAW files, which render ten times faster than the files themselves.
  output_format: tif
  noisy: false
  parameters:
    Exposure.Curve: {range: [0, 1], shape: rising, pairs: true, knots: 6}
    # The JPEGs are in black and white.    #? black and white
    Luminance Curve.Chromaticity: -100    #? black and white
    Luminance Curve.Chromaticity: {range: [-30, 40]}    #? colour
    # The mixer sets white balance, hue and saturation. Green[1] would repeat the curve's brightness.
    Channel Mixer.Red[0]: {range: [600, 1400]}    #? colour
    Channel Mixer.Red[1]: {range: [-400, 400]}    #? colour
    Channel Mixer.Red[2]: {range: [-400, 400]}    #? colour
    Channel Mixer.Green[0]: {range: [-400, 400]}
    Channel Mixer.Green[2]: {range: [-400, 400]}
    Channel Mixer.Blue[0]: {range: [-400, 400]}    #? colour
    Channel Mixer.Blue[1]: {range: [-400, 400]}    #? colour
    Channel Mixer.Blue[2]: {range: [600, 1400]}    #? colour
    # What follows has not been shown to help on scenes that it never saw. It needs varied scenes and a larger budget.    #? colour
    # The shift of red, yellow, green, cyan, blue and magenta. 0.5 is none.    #? colour
    # Luminance Curve.hhCurve[2::4]: {range: [0.35, 0.65]}    #? colour
    # The tint of the shadows.    #? colour
    # RGB Curves.rCurve[4]: {range: [0.22, 0.28]}    #? colour
    # RGB Curves.bCurve[4]: {range: [0.22, 0.28]}    #? colour
    Sharpening.Enabled: true    #? full size
    Sharpening.Amount: {range: [1, 400]}    #? full size
  constraints:
    - Exposure.Curve[1] == 0     # Black stays black,
    - Exposure.Curve[-1] == 1    # and white stays white.
    - Exposure.Curve[3] >= 0.03    # The shadows keep a slope of a quarter or more.
    - Exposure.Curve[5] - Exposure.Curve[3] >= 0.033
    - Exposure.Curve[7] - Exposure.Curve[5] >= 0.05
objective: delta_e
budget: 100
