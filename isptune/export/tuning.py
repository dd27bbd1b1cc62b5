"""What is exported: one setting, or one for each knot of a gain table."""

import math
from dataclasses import dataclass
from pathlib import Path

from isptune.config.parameter import Params, Value
from isptune.config.yamlfile import read_yaml
from isptune.errors import IsptuneError
from isptune.io.files import read_json
from isptune.results import EVALUATION, read_evaluation, table_rows


@dataclass(frozen=True)
class Tuning:
    rows: list[Params]
    """One setting. In a gain table one for each knot, with the knot under `column` as its first key."""
    column: str | None = None
    prefix: str = "isptune"
    """Starts each identifier, in formats that have them."""
    choices: tuple[Value, ...] = ()
    """The values that any parameter with choices could have taken, where they are known."""

    @property
    def values(self) -> dict[str, list[Value]]:
        """Each name's value in every row."""
        return {name: [row[name] for row in self.rows] for name in self.rows[0]}

    @property
    def document(self) -> Params | list[Params]:
        return self.rows if self.column else self.rows[0]


def _setting(path: Path) -> Params:
    setting = read_yaml(path)
    if not isinstance(setting, dict) or not setting:
        raise IsptuneError(f"{path}: expected lines of `name: value`")
    for name, value in setting.items():
        if not isinstance(value, str | int) and not (isinstance(value, float) and math.isfinite(value)):
            raise IsptuneError(f"{path}: {name}: expected a number, a word, true or false, not {value!r:.40}")
    return {str(name): value for name, value in setting.items()}


def read_tuning(source: Path, point: int | None = None, single: bool = False) -> Tuning:
    """The result in a folder, or the setting in a YAML or JSON file.

    `point` picks a point of the trade-off, and `single` the best single setting where there is a table.
    """
    if source.is_dir() and not (source / "best.yaml").is_file():
        raise IsptuneError(
            f"{source}: holds no best.yaml; name the --out folder of a finished `isptune tune`"
        )
    if not source.exists():
        raise IsptuneError(f"{source}: no such folder")
    evaluation = read_evaluation(source) if (source / EVALUATION).is_file() else {}
    if not evaluation and not single and (search := source / "search.json").is_file():
        key, what = ("table", "gain table") if point is None else ("front", "trade-off")
        if key in read_json(search):
            raise IsptuneError(
                f"{source}: its {what} has not been scored on held-out scenes; run the job until it has "
                "finished, or export best.yaml with --single"
            )
    choices = tuple(choice for row in evaluation.get("parameters", []) for choice in row["choices"] or [])
    if point is not None:
        points = {
            entry["point"]: entry["params"] for entry in (evaluation.get("front") or {}).get("points", [])
        }
        if point not in points:
            has = f"its points are {', '.join(map(str, points))}" if points else "the job had no `tradeoff`"
            raise IsptuneError(f"{source}: there is no point {point}; {has}")
        return Tuning([points[point]], choices=choices)
    if evaluation.get("table") and not single:
        rows = table_rows(evaluation["table"])
        return Tuning(rows, next(iter(rows[0])), choices=choices)
    return Tuning([_setting(source / "best.yaml" if source.is_dir() else source)], choices=choices)
