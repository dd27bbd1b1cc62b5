# The fields of darktable's modules, by operation and version, in the order of their C structs.
# f is a float and i an integer, each of 4 bytes. A number before it makes a list.
exposure 6: {mode: i, black: f, exposure: f, percentile: f, target: f, compensate_bias: i}
sigmoid 1: {contrast: f, skew: f, white: f, black: f, method: i, preserve_hue: f}
sharpen 1: {radius: f, amount: f, threshold: f}
nlmeans 2: {radius: f, strength: f, luma: f, chroma: f}
colorcorrection 1: {highlights: 2f, shadows: 2f, saturation: f}
colorzones 5: {select_by: i, lightness: 40f, chroma: 40f, hue: 40f, nodes: 3i, curve_type: 3i, mix: f, mode: i, splines_version: i}
channelmixerrgb 3:
  {red: 4f, green: 4f, blue: 4f, colorfulness: 4f, brightness: 4f, gray: 4f, normalize: 6i, illuminant_type: 3i,
   adaptation_type: i, xy: 2f, temperature: f, gamut: f, clip: i, version: i}
