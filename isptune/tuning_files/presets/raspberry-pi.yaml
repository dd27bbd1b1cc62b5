# Drafted from {name}, to tune sharpening and denoising on the live camera.
# Print the page that `isptune chart --out chart` writes, fix the camera on it in steady light, and run on the Pi:
#   isptune tune {job} --out runs/first
data:
  charts:
    folder: stills    # isptune takes them. Delete the folder if the camera moves.
    take: [{gain: 1, iso: 100}, {gain: 4, iso: 400}, {gain: 8, iso: 800}]
isp:
  # The camera sets the shutter. To hold it, give each still a `shutter`, and add: --shutter, "{shot.shutter}"
  command: [rpicam-still, --tuning-file, "{config}", --gain, "{shot.gain}", --nopreview, --timeout, "1500", --encoding, png, -o, "{output}"]
  config: {file}
  rigs: [camera]
  retries: 1
  # Each parameter starts at its value in the file. To tune a line that is commented out, remove its #.
  parameters:
{parameters}
limits:    # A spec to start from. `isptune measure stills` shows where the camera stands.
  mtf50: {min: 0.25}
  overshoot: {max: 15}
  texture: {min: 0.6}
  snr: [{iso: 100, min: 36}, {iso: 400, min: 32}, {iso: 800, min: 29}]
budget: 40
