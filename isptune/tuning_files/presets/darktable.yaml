# A darktable style that looks like the camera's own JPEGs. The run leaves tuned/darktable.dtstyle and tuned/darktable.xmp.
data:
  camera_jpeg:
    folder: {photos}
    files: 10    # The most that are used
    one_shot: true    # One call renders crops of all the files
    raw: {matrix: {matrix}}    # The program's own for this camera    #? measured
isp:
  command: [darktable-cli, "{input}", "{config}", "{output}", --apply-custom-presets, "false", --icc-type, SRGB, --core, --configdir, .darktable, --library, ":memory:", --disable-opencl, --conf, plugins/imageio/format/tiff/bpp=16, --conf, plugins/imageio/format/tiff/compress=0]
  config: darktable.xmp
  input_format: dng    # Crops of the RAW files, which render much faster than the files themselves.
  output_format: tif
  noisy: false
  parameters:
    exposure.exposure: {range: [-1, 2.5]}
    sigmoid.contrast: {range: [1, 2.5]}
    sigmoid.skew: {range: [-0.8, 0.8]}
    sigmoid.white: {range: [100, 200]}
    sigmoid.black: {range: [0, 1]}
    # The JPEGs are in black and white.    #? black and white
    colorcorrection.saturation: 0    #? black and white
    colorcorrection.saturation: {range: [0.7, 1.5]}    #? colour
    # Colour calibration sets white balance, hue and saturation. green[1] would repeat the exposure.
    channelmixerrgb.red[0]: {range: [0.6, 1.4]}    #? colour
    channelmixerrgb.red[1:3]: {range: [-0.4, 0.4]}    #? colour
    channelmixerrgb.green[0:3:2]: {range: [-0.4, 0.4]}
    channelmixerrgb.blue[0:2]: {range: [-0.4, 0.4]}    #? colour
    channelmixerrgb.blue[2]: {range: [0.6, 1.4]}    #? colour
    # What follows has not been shown to help on scenes that it never saw. It needs varied scenes and a larger budget.    #? colour
    # At six hues, their hue and their lightness. 0.5 changes nothing.    #? colour
    # colorzones.hue[1:12:2]: {range: [0.44, 0.56]}    #? colour
    # colorzones.lightness[1:12:2]: {range: [0.42, 0.58]}    #? colour
    # The tint of the shadows, in a* and b*.    #? colour
    # colorcorrection.shadows: {range: [-4, 4]}    #? colour
    sharpen.enabled: 1    #? full size
    sharpen.amount: {range: [0, 2]}    #? full size
    nlmeans.enabled: 1    #? full size
    nlmeans.luma: {range: [0, 1]}    #? full size
    nlmeans.chroma: {range: [0, 1]}    #? full size
objective: delta_e
budget: 70
