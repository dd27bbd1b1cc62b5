"""Pictures with YOLO labels: a text file for each, with a class number and a normalised box on each line."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from isptune.capture import Split
from isptune.config.base import File, Folder
from isptune.config.yamlfile import read_yaml
from isptune.datasets.base import SPLIT_WORDS, Item
from isptune.datasets.labelled import Labelled, Labels, Objects, numbers, pictures, text_lines
from isptune.errors import IsptuneError

NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def _label_file(picture: Path) -> Path:
    """In the `labels` folder beside the nearest `images` folder, and otherwise beside the picture."""
    for parent in picture.parents:
        if parent.name.casefold() == "images" and (labels := parent.with_name("labels")).is_dir():
            return (labels / picture.relative_to(parent)).with_suffix(".txt")
    return picture.with_suffix(".txt")


def _split(path: Path) -> Split | None:
    words = (part.lower().rstrip("0123456789") for part in path.parts)
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


def _read_labels(path: Path, names: dict[int, str]) -> Objects:
    """Boxes as shares of the picture. An outline, as segmentation sets have, gives its bounding box."""
    objects = []
    for where, line in text_lines(path):
        number, *values = numbers(where, line.split())
        if number not in names:
            raise IsptuneError(f"{where}: class {number:g} is not among the {len(names)} named, from 0")
        if len(values) in (4, 5):  # A fifth is the confidence of a model that made the labels.
            box = [values[0] - values[2] / 2, values[1] - values[3] / 2, *values[2:4]]
        elif len(values) >= 6 and len(values) % 2 == 0:
            points = np.reshape(values, (-1, 2))
            box = [*points.min(axis=0), *np.ptp(points, axis=0)]
        else:
            raise IsptuneError(f"{where}: expected a class, centre x, centre y, width and height")
        if max(values) > 1.5 or min(box[2:]) < 0:
            raise IsptuneError(f"{where}: coordinates must be shares of the picture, from 0 to 1")
        objects.append({"class": names[int(number)], "box": box})
    return objects


class Yolo(Labelled):
    """A picture with no label file shows no object. Folders named train, val and test give the split."""

    shorthand = "folder"

    folder: Folder
    names: File | None = None
    """The classes: one a line, or a YAML file with `names`. By default, the usual file in the folder."""

    def _names_file(self) -> Path:
        for path in [self.names] if self.names else [self.folder / name for name in NAME_FILES]:
            if path.is_file():
                return path
        raise IsptuneError(f"{self.folder}: has none of {', '.join(NAME_FILES)}; name the file in `names`")

    @staticmethod
    def _read_names(path: Path) -> dict[int, str]:
        if path.suffix.lower() not in (".yaml", ".yml"):
            return dict(enumerate(line for _, line in text_lines(path)))
        content = read_yaml(path)
        names = content.get("names") if isinstance(content, dict) else None
        pairs = (
            names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
        )
        if not (found := {int(number): str(name) for number, name in pairs if str(number).isdecimal()}):
            raise IsptuneError(f"{path}: `names` must list the classes")
        return found

    def items(self) -> list[Item]:
        names_file = self._names_file()
        names = self._read_names(names_file)
        within = self.clean if isinstance(self.clean, Path) and self.folder in self.clean.parents else None
        shots = (picture for picture in pictures(self.folder) if within not in picture.parents)
        found = {picture: _label_file(picture) for picture in shots}
        if not any(labels.is_file() for labels in found.values()):
            raise IsptuneError(
                f"{self.folder}: found {len(found)} pictures, and a label file for none of them"
            )
        splits = {picture: _split(picture.relative_to(self.folder)) for picture in found}
        both, items = {"train", "test"} <= set(splits.values()), []
        for picture in (picture for picture in found if splits[picture] or not both):
            files = [found[picture]] if found[picture].is_file() else []
            labels = Labels(_read_labels(files[0], names) if files else [], in_shares=True)
            item = self._item(
                picture, picture.relative_to(self.folder).as_posix(), labels, (*files, names_file)
            )
            items.append(replace(item, split=splits[picture] if both else None))
        return items
