"""Splitting a dataset by scene."""

from dataclasses import dataclass
from typing import Literal

from isptune.datasets.base import Item
from isptune.datasets.groups import contents, group_names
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


def _sides(items: list[Item], groups: list[str], held: set[str], held_out: HeldOut) -> Split:
    pairs = list(zip(items, groups, strict=True))
    return Split([i for i, g in pairs if g not in held], [i for i, g in pairs if g in held], held_out)


def split_items(items: list[Item], share: float) -> Split:
    """Keep the split that the data states. Otherwise hold out `share` of the scenes.

    Scenes that share an input or a target, or have copies of one, count as one.
    """
    if not items:
        raise IsptuneError("data: the dataset has no examples")
    scenes = [item.scene for item in items]
    same = contents((item.input for item in items), (item.target for item in items))
    groups = group_names(scenes, ((item.scene, same[item.input], same[item.target]) for item in items))
    train, test = (
        {group for item, group in zip(items, groups, strict=True) if item.split == side}
        for side in ("train", "test")
    )
    if both := train & test:
        raise IsptuneError(
            f"data: scene {min(both)!r}, with the scenes that share its files or copies of them,"
            " is on both sides of the split"
        )
    every = set(groups)
    if test == every:
        raise IsptuneError(
            "data: every scene is marked `test` or shares a file with one, which leaves none to tune on"
        )
    if train == every:
        return Split(items, items, "none")
    if held := test or (every - train if train else _share_of(every, share)):
        return _sides(items, groups, held, "scenes")
    # One subject, such as a chart: hold out other captures of it, in whole scenes where there are several.
    for groups in (
        group_names(scenes, ((item.scene, same[item.input]) for item in items)),
        group_names([item.name for item in items], ([same[item.input or item.target]] for item in items)),
    ):
        if held := _share_of(set(groups), share):
            return _sides(items, groups, held, "images")
    return Split(items, items, "regions")
