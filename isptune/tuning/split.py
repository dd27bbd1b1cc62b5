"""Splitting a dataset by scene."""

from dataclasses import dataclass
from typing import Literal

from isptune.datasets.base import Item
from isptune.digest import digest
from isptune.errors import IsptuneError

HeldOut = Literal["scenes", "images", "regions", "none"]


@dataclass(frozen=True)
class Split:
    train: list[Item]
    test: list[Item]
    held_out: HeldOut
    """What the test side has that the training side lacks. With `regions`, both list the same images."""


def _share_of(names: set[str], share: float) -> set[str]:
    """At least one name and never all, chosen by hash so that neither order nor seed matters."""
    count = min(max(round(share * len(names)), 1), len(names) - 1)
    return set(sorted(names, key=digest)[:count])


def split_items(items: list[Item], share: float) -> Split:
    """Keep the split that the data states. Otherwise hold out `share` of the scenes."""
    if not items:
        raise IsptuneError("data: the dataset has no examples")
    stated = {side: {item.scene for item in items if item.split == side} for side in ("train", "test")}
    if both := stated["train"] & stated["test"]:
        raise IsptuneError(f"data: scene {min(both)!r} is on both sides of the split")
    scenes = {item.scene for item in items}
    if stated["test"] == scenes:
        raise IsptuneError("data: every scene is marked `test`, which leaves none to tune on")
    if stated["train"] == scenes:
        return Split(items, items, "none")
    held = stated["test"] or (scenes - stated["train"] if stated["train"] else _share_of(scenes, share))
    if held:
        return Split(
            [i for i in items if i.scene not in held], [i for i in items if i.scene in held], "scenes"
        )
    if held := _share_of({item.name for item in items}, share):
        return Split([i for i in items if i.name not in held], [i for i in items if i.name in held], "images")
    return Split(items, items, "regions")
