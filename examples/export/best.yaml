# Example values, in the form that `isptune tune` leaves.
rpi.sdn.strength: 0.6
sharpening: 1.4
black_level: 3840
jpeg_quality: 90
