# Drafted from {name}. To run it:  isptune tune {job} --out runs/first
data:
  {data}
isp:
  # EDIT: your ISP. {config} is a copy of the tuning file with one trial's values in it.
  command: [my_isp, "{config}", "{input}", "{output}"]
  input_format: png    # EDIT: what it reads: png, tif, dng, raw, npy, or original for your files as they are
  config: {file}
  # EDIT: the ranges. They are narrow guesses, so widen them to what your ISP takes.
  # Each parameter starts at its value in the file. To tune a line that is commented out, remove its #.
  # To tune all entries of a list, write [:] for its index and add a `table`.
  parameters:
{parameters}
{limits}budget: 100
