# Where each parameter stands in sensor.json. The others are found by their names.
sharpening: rpi.sharpen.strength
jpeg_quality: null    # Not in that file.
