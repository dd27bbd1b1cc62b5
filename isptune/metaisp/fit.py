"""The two training stages: MetaISP's forward pass, augmentation and loss, for the shared loop."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from isptune.errors import IsptuneError
from isptune.io.files import read_json, write_json
from isptune.metaisp import MODEL, PRETRAINED
from isptune.metaisp.aligned import Patches, open_part, read_summary
from isptune.metaisp.color_tables import fit_tables
from isptune.metaisp.model import About, Model
from isptune.metaisp.network import Frame, MetaIsp
from isptune.metaisp.options import LossOptions, MetaIspOptions
from isptune.metaisp.sources.base import Part
from isptune.objectives.backbones import Backbone
from isptune.objectives.objective import differentiable
from isptune.training import Batch, Task, is_leader, seeded, train

FEW_SHOTS = 64
"""Twice the small scene summary's length. From so few, it would learn each shot's gains by heart."""


def forward(network: MetaIsp, batch: Batch) -> tuple[Tensor, Tensor]:
    frame = Frame(*(batch[name].float() for name in Frame._fields))
    return network(batch["mosaic"].float(), batch["box"], frame)


def flipped(example: Batch, axis: int) -> Batch:
    """An example mirrored along axis 1 (rows) or 2 (columns), with its mosaic still RGGB."""
    result = dict(example)
    for name in ("mosaic", "target", "mask"):
        # A mirror image starts on the wrong colour: drop that line, and reflect one at the far end.
        image = example[name]
        kept = image.narrow(axis, 0, image.shape[axis] - 1).flip(axis)
        result[name] = torch.cat([kept, image.narrow(axis, 1, 1)], axis)
    result["thumbnail"] = example["thumbnail"].flip(axis)
    result["box"] = example["box"].clone()
    result["box"][axis - 1 :: 2] = 1 - example["box"][axis - 1 :: 2].flip(0)
    return result


def augment(example: Batch, rng: np.random.Generator) -> Batch:
    for axis in (1, 2):
        if rng.random() < 0.5:
            example = flipped(example, axis)
    return example


class Loss(nn.Module):
    """Equations 3 and 4 of the supplement, on trusted pixels."""

    def __init__(self, options: LossOptions, illuminant: bool) -> None:
        super().__init__()
        weights = {name: weight for name, weight in (("l1", options.l1), ("ssim", options.ssim)) if weight}
        self.pixels = differentiable(weights) if weights else None
        self.vgg_weight, self.illuminant_weight = options.vgg, options.illuminant * illuminant
        self.vgg = None
        if options.vgg:
            self.vgg = Backbone("vgg19" if options.net == "vgg19" else "vgg", options.weights)

    def forward(self, output: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
        picture, balance = output
        # Scored as it will be shown, clipped, but with a gradient that can still bring a pixel back.
        picture = picture + (picture.clamp(0, 1) - picture).detach()
        target, mask = batch["target"].float(), batch["mask"].float()
        loss = self.pixels(picture, target, mask) if self.pixels else picture.new_zeros(())
        if self.vgg:
            ours, wanted = (self.vgg(F.avg_pool2d(image * mask, 2))[-1] for image in (picture, target))
            loss = loss + self.vgg_weight * F.l1_loss(ours, wanted)
        if self.illuminant_weight:
            gains = batch["wanted_gains"]  # Zeros where the device's are unknown.
            loss = loss + self.illuminant_weight * ((balance - gains).abs() * (gains > 0)).mean()
        return loss


def untrained(options: MetaIspOptions, folder: Path) -> Model:
    summary, shots = read_summary(folder), open_part(folder, "train")
    about = About(
        network=options.network,
        looks=options.devices or summary["devices"],
        camera=summary["camera"],
        thumbnail=options.thumbnail,
        simulated=summary["simulated"],
        steered=len(shots.captures) > FEW_SHOTS or not options.network.guide,
    )
    supervised = options.network.illuminant and options.loss.illuminant
    if supervised and not any(entry["labels"]["gains"] for entry in shots.entries):
        raise IsptuneError(
            "network.illuminant: the data gives no device's white balance;"
            " add it, or set `loss.illuminant: 0` to learn without"
        )
    with seeded(options.seed):
        return Model.new(about)


def _patches(about: About, options: MetaIspOptions, folder: Path, part: Part) -> Patches:
    return Patches(open_part(folder, part), about.looks, about.camera, options.patch, about.thumbnail)


def _task(about: About, options: MetaIspOptions, examples: Patches, validation: Patches | tuple[()]) -> Task:
    loss, identity = Loss(options.loss, about.network.illuminant), options.loss.model_dump(mode="json")
    return Task(examples, validation, forward, loss, augment, identity=identity, capturable=True)


def pretrain(options: MetaIspOptions, folder: Path) -> None:
    """Train on the monitor captures. Without any, or with `pretrain: false`, fit the colour tables."""
    model, history = untrained(options, folder), {"epochs": list[object](), "patches": 0}
    patches, network = partial(_patches, model.about, options, folder), model.network
    if options.pretrain and (examples := patches("monitor")):
        task = _task(model.about, options, examples, patches("monitor-validation"))
        history = train(
            network, task, options.pretrain, folder / "checkpoints/pretrain", options.seed, "pretrain"
        )
        history["patches"] = len(examples)
    elif network.guide and is_leader():  # After pre-training, a table makes the result worse.
        fit_tables(network.guide, patches("train"), model.about.looks)
    if is_leader():
        model.save(folder / PRETRAINED)
        write_json(folder / "pretrain.json", history)


def finetune(options: MetaIspOptions, folder: Path) -> None:
    model = Model.load(folder / PRETRAINED)
    # Statistics that were never measured are not worth keeping.
    pretrained = bool(read_json(folder / "pretrain.json")["epochs"])
    model.network.frozen = options.finetune.freeze_normalisation and pretrained
    task = _task(model.about, options, _patches(model.about, options, folder, "train"), ())
    history = train(
        model.network, task, options.finetune, folder / "checkpoints/finetune", options.seed, "finetune"
    )
    if is_leader():
        model.save(folder / MODEL)
        write_json(folder / "finetune.json", history | {"patches": len(task.examples)})
