# Tune the built-in RAW ISP's colours on a capture of a ColorChecker Classic.
#
#   isptune tune examples/colorchecker.yaml --out runs/colorchecker
#
# Point `file` at your own capture. A DNG or a camera's RAW file needs no `raw` line.
data:
  colorchecker:
    file: ../../shared/data/raw/infinite-isp/Indoor1_2592x1536_8bit_GRBG.raw
    raw: {pattern: GRBG, width: 2592, height: 1536, bits: 8, black: 12.5, gains: [1.769, 1, 1.641]}
isp:
  builtin: raw
objective: color_accuracy
metrics:
  color_accuracy: {norm: 1} # the mean CIEDE2000
budget: 100
