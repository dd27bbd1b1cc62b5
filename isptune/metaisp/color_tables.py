"""The guide's colour tables. They are solved for, since gradient steps learn a camera's hues too slowly."""

from math import ceil

import numpy as np
import torch
from torch.nn import functional as F

from isptune.metaisp.aligned import Patches
from isptune.metaisp.baseline import Colors, fit_table
from isptune.metaisp.guide import KNOTS, Guide, knots

PATCHES, PIXELS = 400, 150_000
"""How much of a device's training data its table is fitted to, at most."""


@torch.no_grad()
def fit_tables(guide: Guide, patches: Patches, looks: list[str]) -> None:
    """Make an untrained network, which gives its plain rendering, the best global mapping of that."""
    rng = np.random.default_rng(0)
    chosen = [rng.permutation(np.flatnonzero(patches.devices == look))[:PATCHES] for look in looks]
    drawn: list[list[Colors]] = [[] for _ in chosen]
    for position in np.sort(np.concatenate(chosen)):
        example = patches[position]
        mosaic, gains, matrix, settings = (
            torch.tensor(example[name][None]).float() for name in ("mosaic", "gains", "matrix", "settings")
        )
        plain = guide.plain(F.pixel_unshuffle(mosaic, 2), gains, matrix, settings[:, 0])[1][0].numpy()
        plain = plain.clip(0, 1)
        trusted = np.concatenate([plain, example["target"] - plain])[:, example["mask"][0]].T
        look = example["look"].argmax()
        drawn[look].append(rng.choice(trusted, ceil(PIXELS / len(chosen[look]))))
    tables = (fit_table(pairs[:, :3], pairs[:, 3:], KNOTS) for pairs in map(np.concatenate, drawn))
    guide.tables = torch.stack([torch.tensor(table(knots().numpy()).T).float() for table in tables])
