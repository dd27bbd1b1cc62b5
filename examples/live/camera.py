"""A simulated IP camera that faces the printed charts:  python camera.py [PORT]

/api/v1/set?image.sharpness=20 changes a setting, and /image.jpg takes a picture.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np

from isptune.chart.studio import scene
from isptune.color import linear_to_srgb

settings = {"image.sharpness": 10, "image.denoise": 10}
rng = np.random.default_rng(0)


def picture():
    """A JPEG, with fresh noise."""
    light = 0.8 * scene().clip(0)
    light += np.sqrt(0.0008 * light) * rng.standard_normal(light.shape, np.float32)
    yuv = cv2.cvtColor(linear_to_srgb(light.clip(0, 1)), cv2.COLOR_RGB2YCrCb)
    luma = cv2.bilateralFilter(yuv[..., 0], 7, (1 + settings["image.denoise"]) / 1000, 2)
    yuv[..., 0] = luma + settings["image.sharpness"] / 40 * (luma - cv2.GaussianBlur(luma, (7, 7), 1.2))
    yuv[..., 1:] = cv2.GaussianBlur(yuv[..., 1:], (9, 9), 1.5)
    codes = np.rint(255 * cv2.cvtColor(yuv, cv2.COLOR_YCrCb2BGR).clip(0, 1)).astype(np.uint8)
    return cv2.imencode(".jpg", codes)[1].tobytes()


class Camera(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        settings.update((name, int(value)) for name, value in parse_qsl(address.query))
        self.send_response(200)
        self.end_headers()
        if address.path == "/image.jpg":
            self.wfile.write(picture())

    def log_message(self, *_):
        """Keep the terminal for isptune's output."""


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8090), Camera).serve_forever()
