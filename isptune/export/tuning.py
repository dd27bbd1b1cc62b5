"""What is exported: one setting, or one for each knot of a gain table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isptune.config.parameter import Params, Scalar, Value
from isptune.errors import IsptuneError
from isptune.export.blending import STRAIGHT, preamble, rule
from isptune.io.files import read_json
from isptune.results import EVALUATION, parameter_rows, read_evaluation, table_rows
from isptune.tuning_files.settings import read_settings


@dataclass(frozen=True)
class Tuning:
    rows: list[Params]
    """One setting. In a gain table one for each knot, with the knot under `column` as its first key."""
    column: str | None = None
    prefix: str = "isptune"
    """Starts each identifier, in formats that have them."""
    choices: tuple[Scalar, ...] = ()
    """The values that any parameter with choices could have taken, where they are known."""
    no_gain: str | None = None
    """The verdict, if it is not to ship this."""
    paths: dict[str, list[str]] = field(default_factory=dict)
    """The parameters' places, if the job had a tuning file."""
    interpolation: str = "log"
    """Whether a gain table was scored with blends that are `linear` in its key, or in the key's `log`."""
    key: str | None = None
    """What selects an entry of the tuning file's lists, if the table was tuned in them."""
    blends: dict[str, str] = field(default_factory=dict)
    """How each parameter of a gain table was blended, in terms of `blending.preamble`."""

    @property
    def advice(self) -> list[str]:
        """What firmware must do for a gain table's scores to hold. Each is one line of printable text."""
        if not self.column:
            return []
        varying = [name for name, own in self.values.items() if own.count(own[0]) < len(own)]
        rules = [f"{name}: {self.blends.get(name, STRAIGHT)}" for name in varying if name != self.column]
        return [*preamble(self.interpolation), *(own if own.isprintable() else repr(own) for own in rules)]

    @property
    def values(self) -> dict[str, list[Value]]:
        """Each name's value in every row."""
        return {name: [row[name] for row in self.rows] for name in self.rows[0]}

    @property
    def document(self) -> Params | list[Params]:
        return self.rows if self.column else self.rows[0]


def _run_of(source: Path) -> Path | None:
    """The result folder that `source` is, or whose unedited best.yaml it is."""
    if source.is_dir():
        return source
    search = source.with_name("search.json")
    own = source.name == "best.yaml" and search.is_file()
    return source.parent if own and read_json(search).get("params") == read_settings(source) else None


def _no_gain(evaluation: dict[str, Any], point: int | None, single: bool) -> str | None:
    """Why the chosen setting should not ship, if it should not."""
    scores = evaluation.get("scores", {})
    if point is not None and scores:
        own = next(entry["scores"] for entry in evaluation["front"]["points"] if entry["point"] == point)
        signs = {name: 1 if evaluation["higher_is_better"][name] else -1 for name in own}
        if all((own[name] - scores["default"][name]) * sign <= 0 for name, sign in signs.items()):
            return f"Point {point} is no better than the starting point in {' or '.join(own)}."
    elif single and "single" in scores:
        if scores["single"]["loss"] >= scores["default"]["loss"]:
            return "The single setting is no better than the starting point."
    elif not evaluation.get("improved", True):
        return evaluation["verdict"]
    return None


def _check_scored(run: Path, point: int | None) -> None:
    """Without an evaluation, only the single setting is known."""
    key, what = ("table", "gain table") if point is None else ("front", "trade-off")
    if (run / "search.json").is_file() and read_json(run / "search.json").get(key):
        raise IsptuneError(
            f"{run}: its {what} has not been scored on held-out scenes; run the job until it has "
            "finished, or export best.yaml with --single"
        )


def read_tuning(source: Path, point: int | None = None, single: bool = False) -> Tuning:
    """The result in a folder, or the setting in a YAML or JSON file.

    `point` picks a point of the trade-off, and `single` the best single setting where there is a table.
    """
    if not source.exists():
        raise IsptuneError(f"{source}: no such folder")
    if not (file := source / "best.yaml" if source.is_dir() else source).exists():
        raise IsptuneError(f"{source}: holds no best.yaml; name the --out folder of a finished run")
    run = _run_of(source)
    evaluation = read_evaluation(run) if run and (run / EVALUATION).is_file() else {}
    if run and not evaluation and not single:
        _check_scored(run, point)
    table, column = evaluation.get("table") or {}, None
    points = {one["point"]: one["params"] for one in (evaluation.get("front") or {}).get("points", [])}
    if point is not None:
        if point not in points:
            has = f"its points are {', '.join(map(str, points))}" if points else "the job had no `tradeoff`"
            raise IsptuneError(f"{source}: there is no point {point}; {has}")
        rows = [points[point]]
    elif table and not single:
        rows = table_rows(table)
        column = next(iter(rows[0]))
    else:
        rows = [read_settings(file)]
    parameters, interpolation = parameter_rows(source), table.get("interpolation", "log")
    return Tuning(
        rows,
        column,
        choices=tuple(choice for row in parameters for choice in row["choices"] or []),
        interpolation=interpolation,
        key=table.get("key"),
        blends={row["name"]: rule(row, interpolation) for row in parameters if column},
        no_gain=_no_gain(evaluation, point, single),
        paths={row["name"]: row["paths"] for row in parameters if row.get("paths") is not None},
    )
