"""The guide's colour tables. They are solved for, since gradient steps learn a camera's hues too slowly."""

from collections import defaultdict
from math import ceil
from pathlib import Path

import numpy as np
import torch

from isptune.metaisp.aligned import Patches, open_part
from isptune.metaisp.baseline import Colors, fit_table
from isptune.metaisp.guide import KNOTS, knots
from isptune.metaisp.model import Model
from isptune.metaisp.task import forward
from isptune.training import choose_device
from isptune.training.stepper import collate

PATCHES, PIXELS = 400, 150_000
"""How much of a device's training data its table is fitted to, at most."""
BATCH = 8


@torch.no_grad()
def fit_tables(model: Model, aligned: Path, patch: int) -> None:
    """Make an untrained network, which gives its plain rendering, the best global mapping of that."""
    about, network, device = model.about, model.network, choose_device()
    if not network.guide:
        return
    patches = Patches(open_part(aligned, "train"), about.looks, about.camera, patch, about.thumbnail)
    rng = np.random.default_rng(0)
    chosen = [rng.permutation(patches.positions(look))[:PATCHES] for look in about.looks]
    positions = np.sort(np.concatenate(chosen))
    drawn: dict[int, list[Colors]] = defaultdict(list)
    network.to(device)
    for start in range(0, len(positions), BATCH):
        examples = [patches[position] for position in positions[start : start + BATCH]]
        batch = collate([{name: torch.tensor(a, device=device) for name, a in e.items()} for e in examples])
        pictures = forward(network, batch)[0].clamp(0, 1).cpu().numpy()
        for example, picture in zip(examples, pictures, strict=True):
            look = int(example["look"].argmax())
            trusted = np.concatenate([picture, example["target"] - picture])[:, example["mask"][0]].T
            drawn[look].append(rng.choice(trusted, ceil(PIXELS / len(chosen[look]))))
    fitted = (fit_table(*np.hsplit(np.concatenate(drawn[look]), 2), KNOTS) for look in sorted(drawn))
    network.guide.tables = torch.stack([torch.tensor(table(knots().numpy()).T).float() for table in fitted])
    network.cpu()
