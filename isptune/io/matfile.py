"""MATLAB files, as SIDD uses them for images and for a DNG's tags."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from isptune.io.decoders import Stored
from isptune.io.images import reading


def _listed(path: Path) -> tuple[str, tuple[int, ...], bool]:
    """The name and shape of a file's largest array, and whether the file is HDF5 (version 7.3)."""
    import h5py

    if hdf5 := h5py.is_hdf5(path):
        with h5py.File(path) as file:
            shapes = {name: item.shape[::-1] for name, item in file.items() if isinstance(item, h5py.Dataset)}
    else:
        import scipy.io

        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
    if not shapes:
        raise ValueError("it holds no array")
    name = max(shapes, key=lambda name: np.prod(shapes[name]))
    return name, shapes[name], hdf5


def array_shape(path: Path) -> tuple[int, ...]:
    with reading(path):
        return _listed(path)[1]


def read_array(path: Path) -> Stored:
    """A file's largest array, with MATLAB's order of axes and NaN as 0."""
    import h5py
    import scipy.io

    with reading(path):
        name, _, hdf5 = _listed(path)
        if not hdf5:
            return np.nan_to_num(scipy.io.loadmat(path, variable_names=[name])[name], copy=False)
        with h5py.File(path) as file:
            # HDF5 sees MATLAB's columns as rows, which would turn GRBG into GBRG.
            return np.nan_to_num(file[name][()].T, copy=False)


def _structs(value: Any) -> Iterator[dict[str, Any]]:
    if hasattr(value, "_fieldnames"):  # SciPy leaves these inside nested cell arrays.
        value = vars(value)
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value:
            yield from _structs(item)


def read_tags(path: Path) -> dict[str | int, Any]:
    """The tags that `imfinfo` stored, from any depth: by name, or by number where MATLAB knew no name."""
    import scipy.io

    with reading(path):
        metadata = scipy.io.loadmat(path, simplify_cells=True)["metadata"]
    tags: dict[Any, Any] = {}
    for struct in _structs(metadata):
        found = {int(struct["ID"]): struct["Value"]} if "ID" in struct and "Value" in struct else struct
        tags = {key: value for key, value in found.items() if not hasattr(value, "size") or value.size} | tags
    return tags
