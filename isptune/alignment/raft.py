"""Dense flow by torchvision's RAFT (Teed and Deng 2020), in place of MetaISP's PWC-Net."""

from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large

from isptune.alignment.canvas import View
from isptune.alignment.geometry import Array, resize, resize_flow
from isptune.alignment.photometry import OPPONENT
from isptune.errors import IsptuneError
from isptune.training.devices import choose_device


@cache
def _network(weights: Path | None) -> Any:
    network = raft_large()
    try:
        if weights is None:
            state = Raft_Large_Weights.DEFAULT.get_state_dict(check_hash=True, weights_only=True)
        else:
            state = torch.load(weights, map_location="cpu", weights_only=True)
        network.load_state_dict(state)
    except (OSError, RuntimeError, UnpicklingError, EOFError, TypeError):
        if weights:
            raise IsptuneError(f"{weights}: not a checkpoint of torchvision's raft_large") from None
        url = Raft_Large_Weights.DEFAULT.url
        raise IsptuneError(
            f"RAFT's weights could not be downloaded; fetch {url} and give it as `weights`"
        ) from None
    return network.eval().to(choose_device())


def raft_flow(views: tuple[View, View], weights: Path | None) -> tuple[Array, Array]:
    """The HxWx2 flows from the first view to the second and back."""
    network, shape = _network(weights), views[0].valid.shape
    size = tuple(max(round(side / 8) * 8, 128) for side in shape)
    pictures = np.stack([resize(cv2.transform(view.colors, np.linalg.inv(OPPONENT)), size) for view in views])
    batch = torch.from_numpy(pictures.clip(0, 1) * 2 - 1).permute(0, 3, 1, 2).to(choose_device())
    with torch.inference_mode():
        # One direction at a time: the correlation volume grows as the square of the pixels.
        flows = [network(batch[[i]], batch[[1 - i]])[-1][0].permute(1, 2, 0).cpu().numpy() for i in (0, 1)]
    forward, backward = (resize_flow(np.ascontiguousarray(flow), shape) for flow in flows)
    return forward, backward
