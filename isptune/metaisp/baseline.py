"""Global colour mappings: what one fixed table achieves, and so what the network has to beat."""

from collections.abc import Callable
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Colors = NDArray[np.floating[Any]]
"""Nx3."""
Mapping = Callable[[Colors], Colors]
KNOTS = 9


def _monomials(colors: Colors, degree: int) -> Colors:
    padded = np.vstack([np.ones(len(colors), np.float32), 2 * colors.T - 1])
    return np.array([padded[list(c)].prod(0) for c in combinations_with_replacement(range(4), degree)]).T


def fit_polynomial(source: Colors, target: Colors, degree: int) -> Mapping:
    """The least-squares polynomial in R, G and B."""
    terms = _monomials(source, degree).astype(np.float64)
    # The ridge keeps colours that training lacked from running away.
    gram = terms.T @ terms + 1e-6 * len(terms) * np.eye(terms.shape[1])
    weights = np.linalg.solve(gram, terms.T @ target).astype(np.float32)
    return lambda colors: _monomials(colors, degree) @ weights


def _trilinear(colors: Colors) -> Any:
    """A sparse N x KNOTS^3 matrix of interpolation weights."""
    places = colors.clip(0, 1) * (KNOTS - 1)
    low = np.minimum(places.astype(np.int32), KNOTS - 2)
    corners = list(product((0, 1), repeat=3))
    weights = np.stack([(1 - np.abs(places - low - corner)).prod(1) for corner in corners], axis=1)
    knots = np.stack([(low + corner) @ [KNOTS**2, KNOTS, 1] for corner in corners], axis=1)
    rows = np.arange(0, weights.size + 1, 8)
    return sparse.csr_array((weights.ravel(), knots.ravel(), rows), shape=(len(colors), KNOTS**3))


def fit_table(source: Colors, target: Colors) -> Mapping:
    """The least-squares 3D look-up table, as a smooth correction to a colour matrix."""
    affine = fit_polynomial(source, target, 1)
    weights = _trilinear(source)
    steps, same = np.diff(np.eye(KNOTS), axis=0), np.eye(KNOTS)
    rough = steps.T @ steps
    penalty = sum(
        np.kron(np.kron(a, b), c)
        for a, b, c in ((rough, same, same), (same, rough, same), (same, same, rough))
    )
    gram = (weights.T @ weights).toarray() + 1e-4 * len(source) * penalty
    table = np.linalg.solve(gram, weights.T @ (target - affine(source)))
    return lambda colors: affine(colors) + _trilinear(colors) @ table


def fit_mappings(source: Colors, target: Colors) -> dict[str, Mapping]:
    return {
        "colour matrix": fit_polynomial(source, target, 1),
        "cubic polynomial": fit_polynomial(source, target, 3),
        "3D table": fit_table(source, target),
    }


def apply(mapping: Mapping, image: Colors) -> NDArray[np.float32]:
    """Map an HxWx3 picture, a part at a time to bound the memory."""
    colors = image.reshape(-1, 3)
    parts = [mapping(colors[start : start + 2**18]) for start in range(0, len(colors), 2**18)]
    return np.concatenate(parts).clip(0, 1).astype(np.float32).reshape(image.shape)
