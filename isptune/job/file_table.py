"""A job's table in its tuning file's own lists: the settings that the file has, and the file as a setting."""

from collections.abc import Sequence

from isptune.config.parameter import Params, declared
from isptune.isps.config_file import listed_paths
from isptune.job.run import Run
from isptune.tuning_files.document import EACH, read_document
from isptune.tuning_files.tables import Table


def shared_names(run: Run) -> list[str]:
    """The parameters with one value at all knots. In a file's table, so is each whose path has no [:]."""
    table = run.job.table
    assert table
    return [
        n for n in run.space.tuned if n in table.shared or (table.key and n not in listed_paths(run.job.isp))
    ]


def own_settings(run: Run) -> list[Params]:
    """The starting values at each knot: the job's `default`, or the file's entries as its firmware blends."""
    table, isp = run.job.table, run.job.isp
    if not (table and table.key and isp.config):
        return [run.space.defaults] * (len(table.knots) if table else 1)
    document = read_document(isp.config)
    lists = {
        name: Table(document, paths[0], table.key, table.interpolation)
        for name, paths in listed_paths(isp).items()
        if declared(isp.parameters[name]).get("default") is None
    }
    return [run.space.defaults | {n: own.value_at(knot) for n, own in lists.items()} for knot in table.knots]


def whole_file(run: Run, settings: Sequence[Params] | None = None) -> Params:
    """The setting that gives the ISP this table, or else its own, and leaves the blend to it."""
    table, listed = run.job.table, listed_paths(run.job.isp)
    if not (table and table.key):
        return run.space.defaults
    single = {name: own for name, own in (settings or [run.space.defaults])[0].items() if name not in listed}
    columns = {path: [own[name] for own in settings or ()] for name in listed for path in listed[name]}
    stated = table.model_dump(include={"key", "knots", "interpolation"})
    return single | {EACH: stated | {"columns": columns}} if settings else single
