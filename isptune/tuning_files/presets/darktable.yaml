# A darktable style that looks like the camera's own JPEGs. The run leaves tuned/darktable.dtstyle and tuned/darktable.xmp.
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
  command: [darktable-cli, "{input}", "{config}", "{output}", --apply-custom-presets, "false", --icc-type, SRGB, --core, --configdir, .darktable, --library, ":memory:", --disable-opencl, --conf, plugins/imageio/format/tiff/bpp=16, --conf, plugins/imageio/format/tiff/compress=0]
  config: darktable.xmp
  input_format: dng    # Crops of the RAW files, which render much faster than the files themselves.
  output_format: tif
  noisy: false
  parameters:    # A narrow range holds a parameter nearer to its start.
    exposure.exposure: {range: [-2, 3.5]}
    sigmoid.contrast: {range: [0.8, 3]}
    sigmoid.skew: {range: [-1, 1]}
    sigmoid.white: {range: [100, 300]}
    sigmoid.black: {range: [0, 2]}
    # The JPEGs are in black and white.    #? black and white
    colorcorrection.saturation: 0    #? black and white
    channelmixerrgb.red[0:3]: {range: [-0.5, 1.7], shape: matrix}
    channelmixerrgb.green[0:3]: {range: [-0.5, 1.7], shape: matrix}
    channelmixerrgb.blue[0:3]: {range: [-0.5, 1.7], shape: matrix}
    colorcorrection.saturation: {range: [0.5, 1.5]}    #? colour
    # The tint of the shadows, in a* and b*. White stays neutral.    #? colour
    colorcorrection.shadows: {range: [-15, 15]}    #? colour
    # The hue, chroma and lightness of six hues. 0.5 changes nothing.    #? colour
    colorzones.hue[1:12:2]: {range: [0.35, 0.65]}    #? colour
    colorzones.chroma[1:12:2]: {range: [0.25, 0.75]}    #? colour
    colorzones.lightness[1:12:2]: {range: [0.3, 0.7]}    #? colour
    sharpen.enabled: 1    #? full size
    sharpen.amount: {range: [0, 2]}    #? full size
    nlmeans.enabled: 1    #? full size
    nlmeans.luma: {range: [0, 1]}    #? full size
    nlmeans.chroma: {range: [0, 1]}    #? full size
objective: delta_e
method: least_squares
budget: 80
