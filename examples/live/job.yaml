data:
  charts: {folder: stills, take: {}}    # isptune takes one still, and finds the charts in it
isp:
  apply: [curl, -fsS, "http://127.0.0.1:8090/api/v1/set?image.sharpness={sharpness}&image.denoise={denoise}"]
  command: [curl, -fsS, -o, "{output}", "http://127.0.0.1:8090/image.jpg"]
  output_format: jpg
  settle: 1
  timeout: 20
  retries: 2
  parameters:    # Each `default` is the camera's present value
    sharpness: {range: [0, 100], type: int, default: 10}
    denoise: {range: [0, 100], type: int, default: 10}
limits: {mtf50: {min: 0.3}, overshoot: {max: 15}, snr: {min: 32}, texture: {min: 0.6}}
budget: 30
