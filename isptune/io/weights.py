"""Tensors and a JSON description in one versioned safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from isptune.errors import IsptuneError, check_version
from isptune.io.files import write_bytes


def save_weights(path: Path, kind: str, version: int, tensors: Mapping[str, Tensor], about: Any) -> None:
    """Write `tensors` and the JSON value `about`, marked as this `version` of the format `kind`."""
    # One metadata key, because safetensors writes several in a random order and DVC compares bytes.
    header = {"isptune": json.dumps({"kind": kind, "version": version, "about": about})}
    packed = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_bytes(path, save(packed, header))


def load_weights(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], Any]:
    """The tensors and the `about` of a file of this `kind`, up to this `version`."""
    if not path.is_file():
        raise IsptuneError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["isptune"])
            if header["kind"] != kind:
                raise IsptuneError(f"{path}: holds a {header['kind']!s:.40}, not a {kind}")
            check_version(path, header["version"], version)
            return {name: file.get_tensor(name) for name in file.keys()}, header["about"]  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        raise IsptuneError(f"{path}: damaged, or not a {kind} that isptune wrote") from None
