"""Global colour mappings: what one fixed table achieves, and so what the network has to beat."""

from collections.abc import Callable
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

Colors = NDArray[np.floating[Any]]
"""Nx3."""
Mapping = Callable[[Colors], Colors]
SMOOTHNESS = 8e-4
"""The weight of a table's squared gradient against its mean squared error."""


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


def _trilinear(colors: Colors, knots: int) -> Any:
    """A sparse N x knots^3 matrix of interpolation weights."""
    places = colors.clip(0, 1) * (knots - 1)
    low = np.minimum(places.astype(np.int32), knots - 2)
    corners = list(product((0, 1), repeat=3))
    weights = np.stack([(1 - np.abs(places - low - corner)).prod(1) for corner in corners], axis=1)
    columns = np.stack([(low + corner) @ [knots**2, knots, 1] for corner in corners], axis=1)
    rows = np.arange(0, weights.size + 1, 8)
    return sparse.csr_array((weights.ravel(), columns.ravel(), rows), shape=(len(colors), knots**3))


def fit_table(source: Colors, target: Colors, knots: int) -> Mapping:
    """The least-squares 3D look-up table, as a smooth correction to a colour matrix."""
    affine = fit_polynomial(source, target, 1)
    weights = _trilinear(source, knots)
    steps = np.diff(np.eye(knots), axis=0)
    rough = sparse.csr_array(steps.T @ steps)
    penalty = SMOOTHNESS / (knots - 1) * sparse.kronsum(sparse.kronsum(rough, rough), rough)
    gram = weights.T @ weights + len(source) * penalty
    bands = [np.pad(gram.diagonal(offset), (0, offset)) for offset in range(knots**2 + knots + 2)]
    table = linalg.solveh_banded(bands, weights.T @ (target - affine(source)), lower=True)
    return lambda colors: affine(colors) + _trilinear(colors, knots) @ table


def fit_mappings(source: Colors, target: Colors) -> dict[str, Mapping]:
    return {
        "colour matrix": fit_polynomial(source, target, 1),
        "cubic polynomial": fit_polynomial(source, target, 3),
        "3D table": fit_table(source, target, 9),
        "fine 3D table": fit_table(source, target, 17),
    }


def apply(mapping: Mapping, image: Colors) -> NDArray[np.float32]:
    """Map a picture or a list of colours, a part at a time to bound the memory."""
    colors = image.reshape(-1, 3)
    parts = [mapping(colors[start : start + 2**18]) for start in range(0, len(colors), 2**18)]
    return np.concatenate(parts).clip(0, 1).astype(np.float32).reshape(image.shape)
