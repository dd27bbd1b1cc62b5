"""Making two cameras' pictures comparable. These copies steer the search; the result never shows them."""

import cv2
import numpy as np

from isptune.alignment.geometry import Array, blur, resize, scaled

OPPONENT = np.array([[0.3, 0.5, 0.2], [0.5, -0.5, 0], [-0.25, -0.25, 0.5]], np.float32)
FIT_PIXELS = 4000


def grey(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.transform(image, OPPONENT[:1])


def _sparse(image: Array, pixels: int) -> Array:
    """An even sample of about `pixels` pixels."""
    step = max(int((image.shape[0] * image.shape[1] / pixels) ** 0.5), 1)
    return np.ascontiguousarray(image[::step, ::step])


def normalise(image: Array) -> Array:
    """Stretch a dark, flat, linear or HDR picture to an ordinary range and brightness."""
    low, middle, high = np.percentile(grey(_sparse(image, 20_000)), [0.2, 50, 99.8]).tolist()
    span = max(high - low, 1e-4)
    gamma = np.clip(np.log(0.35) / np.log(np.clip((middle - low) / span, 1e-3, 0.35)), 0.45, 1)
    stretched = np.clip((image - low) / span + 0.02, 0, 1.5)
    return stretched if gamma > 0.95 else np.power(stretched + 0.01, float(gamma))


def opponent(image: Array) -> Array:
    """HxWx3: brightness and two colour differences, which are zero for a grey image."""
    return cv2.transform(image if image.ndim == 3 else cv2.merge([image] * 3), OPPONENT)


def structure(plane: Array, sigma: float, floor: float = 0.01) -> Array:
    """Detail of about `sigma` pixels over its local contrast: much the same in any look."""
    fine = blur(plane, sigma)
    detail = fine - blur(fine, 2 * sigma)
    return detail / np.sqrt(blur(detail * detail, 4 * sigma) + floor**2)


def _terms(colors: Array) -> Array:
    y, u, v = cv2.split(colors)
    y = y - 0.5
    square = y * y
    terms = [np.ones_like(y), y, u, v, square, square * y, y * u, y * v, u * u, v * v, u * v]
    return np.stack(terms).reshape(len(terms), -1)


def recolor(image: Array, seen: Array, wanted: Array, weight: Array) -> Array:
    """Apply to `image` the smooth colour map that takes `seen` to `wanted`. All are opponent colours."""
    terms = _terms(_sparse(seen, FIT_PIXELS)).astype(np.float64)
    goal = _sparse(wanted, FIT_PIXELS).reshape(-1, 3)
    prior = current = _sparse(weight, FIT_PIXELS).ravel() + 1e-3
    for _ in range(3):
        weighted = terms * (current / current.sum())
        fit = np.linalg.solve(weighted @ terms.T + 3e-6 * np.eye(len(terms)), weighted @ goal)
        error = np.square(terms.T @ fit - goal).sum(1)
        current = prior / (1 + error / (4 * np.median(error[prior >= prior.mean() / 2]) + 1e-6))
    rows = max(16_000 // image.shape[1], 1)  # Strips keep the terms in the processor's cache.
    strips = [
        _terms(image[top : top + rows]).T @ fit.astype(np.float32) for top in range(0, len(image), rows)
    ]
    return np.concatenate(strips).reshape(image.shape)


def relight(image: Array, wanted: Array, weight: Array) -> Array:
    """Give `image` the slowly varying brightness, colour and contrast of `wanted`, on the same grid."""
    small = scaled(image.shape, 1 / 4)
    sigma = max(min(small) / 16, 1.5)
    share = resize(weight, small) + 1e-3
    total = blur(share, sigma)

    def average(values: Array) -> Array:
        if values.ndim == 2:
            return blur(values * share, sigma) / total
        return blur(values * share[..., None], sigma) / total[..., None]

    def contrast(colors: Array) -> Array:
        plane = blur(cv2.extractChannel(colors, 0), 1)
        return average(resize(np.abs(plane - blur(plane, 1.5)), small)) + 0.002

    gain = np.clip(contrast(wanted) / contrast(image), 0.5, 2)
    gains = cv2.merge([gain, np.ones_like(gain), np.ones_like(gain)])
    offset = average(resize(wanted, small)) - gains * average(resize(image, small))
    return image * resize(gains, image.shape) + resize(offset, image.shape)
