"""Pictures with COCO labels: one JSON file of images, categories and annotations."""

import json
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from isptune.config.base import File, Folder, parse
from isptune.config.textfile import read_text
from isptune.datasets.base import Item
from isptune.datasets.labelled import Labelled, Labels, Objects
from isptune.errors import IsptuneError

MAX_BYTES = 2_000_000_000
"""The labels of COCO's own training set take 470 MB."""
Length = Annotated[FiniteFloat, Field(ge=0)]


class _Picture(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, Length, Length]
    iscrowd: bool | None = None


class _File(BaseModel):
    images: list[_Picture] = Field(min_length=1)
    categories: list[_Category]
    annotations: list[_Annotation]


class Coco(Labelled):
    shorthand = "annotations"

    annotations: File
    images: Folder | None = None
    """Where the file names start from. By default, the folder of `annotations`."""
    limit: int | None = Field(None, ge=1)
    """Use only this many pictures, from the start of the file."""

    def items(self) -> list[Item]:
        text = read_text(self.annotations, MAX_BYTES)
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise IsptuneError(f"{self.annotations}: not a JSON file: {error}") from None
        labels = parse(_File, content, str(self.annotations))
        # As text, because some tools write an id as a number in one list and as a string in another.
        names = {str(category.id): category.name for category in labels.categories}
        objects: dict[str, Objects] = {str(entry.id): [] for entry in labels.images}
        if len(objects) < len(labels.images):
            raise IsptuneError(f"{self.annotations}: images: two have the same id")
        for index, note in enumerate(labels.annotations):
            for key, known in (("image_id", objects), ("category_id", names)):
                if str(value := getattr(note, key)) not in known:
                    raise IsptuneError(
                        f"{self.annotations}: annotations.{index}.{key}: {value} is not listed"
                    )
            objects[str(note.image_id)].append(
                {"class": names[str(note.category_id)], "box": list(note.bbox), "ignored": bool(note.iscrowd)}
            )
        items = []
        for entry in labels.images[: self.limit]:
            name = entry.file_name.replace("\\", "/")
            path = (self.images or self.annotations.parent) / name
            boxes = Labels(objects[str(entry.id)], width=entry.width, height=entry.height)
            items.append(self._item(path, name, boxes, (self.annotations,)))
        return items
