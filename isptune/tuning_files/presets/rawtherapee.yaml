# A RawTherapee profile that looks like the camera's own JPEGs. The run leaves it as tuned/rawtherapee.pp3.
data:
  camera_jpeg:
    folder: {photos}
    files: 8    # The most that are used
    test: {dullest}    # It has the least colour to teach    #? few
    one_shot: true    # One call renders crops of all the files
    raw: {matrix: {matrix}}    # The program's own for this camera    #? measured
  test_share: 0.25
  crops: 160
  crop: 8    # In the JPEG's pixels    #? reduced
  crop: 32    #? full size
isp:
  command: [rawtherapee-cli, -q, -Y, -o, "{output}", -p, "{config}", -t, -b16, -c, "{input}"]
  config: rawtherapee.pp3
  input_format: dng    # Crops of the RAW files, which render ten times faster than the files themselves.
  output_format: tif
  noisy: false
  margin: 16    #? full size
  trust_crops: true    # Single sharpened pixels differ between a crop and its frame, which would fail the check.    #? full size
  parameters:    # A narrow range holds a parameter nearer to its start.
    Exposure.Curve: {range: [0, 1], shape: rising, pairs: true, knots: 7}
    # The JPEGs are in black and white.    #? black and white
    Luminance Curve.Chromaticity: -100    #? black and white
    Channel Mixer.Red: {range: [-500, 1700], shape: matrix}
    Channel Mixer.Green: {range: [-500, 1700], shape: matrix}
    Channel Mixer.Blue: {range: [-500, 1700], shape: matrix}
    Luminance Curve.Chromaticity: {range: [-50, 50]}    #? colour
    # The tint of shadows and of light tones. Black and white stay neutral.    #? colour
    RGB Curves.rCurve[4]: {range: [0.15, 0.35]}    #? colour
    RGB Curves.bCurve[4]: {range: [0.15, 0.35]}    #? colour
    RGB Curves.rCurve[6]: {range: [0.45, 0.75]}    #? colour
    RGB Curves.bCurve[6]: {range: [0.45, 0.75]}    #? colour
    # The hue, chroma and lightness of red, yellow, green, cyan, blue and magenta. 0.5 changes nothing.    #? colour
    Luminance Curve.hhCurve[2::4]: {range: [0.25, 0.75]}    #? colour
    Luminance Curve.chCurve[2::4]: {range: [0.25, 0.75]}    #? colour
    Luminance Curve.lhCurve[2::4]: {range: [0.25, 0.75]}    #? colour
    # For JPEGs whose corners the camera has brightened. It needs `whole_frames: true`, which is slow.
    # Vignetting Correction.Amount: {range: [-100, 100]}
    Sharpening.Enabled: true    #? full size
    Sharpening.Amount: {range: [1, 600]}    #? full size
    # How much of the finest grain is left.    #? full size
    Directional Pyramid Equalizer.Enabled: true    #? full size
    Directional Pyramid Equalizer.Mult0: {range: [0, 2], type: float}    #? full size
  constraints:
    - Exposure.Curve[1] == 0     # Black stays black,
    - Exposure.Curve[-1] == 1    # and white stays white.
    - Exposure.Curve[3] >= 0.01    # The shadows keep a slope of a fifth or more.
    - Exposure.Curve[5] - Exposure.Curve[3] >= 0.014
    - Exposure.Curve[7] - Exposure.Curve[5] >= 0.026
objective: delta_e
method: least_squares
budget: 60
