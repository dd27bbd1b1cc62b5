"""Everything about a job that can be checked before an image is read."""

from importlib.util import find_spec
from inspect import getattr_static

from isptune.datasets.split import split_items
from isptune.digest import module_files
from isptune.errors import IsptuneError, about, unknown
from isptune.isps.config_file import check_config
from isptune.isps.parameters import overridden
from isptune.job.file_table import shared_names
from isptune.job.previews import preview_items
from isptune.job.run import Run
from isptune.job.stills import take_stills
from isptune.objectives.base import Metric
from isptune.objectives.objective import metric_class, needs_frames
from isptune.registry import Own, resolve


def check_device(run: Run) -> None:
    """For a job that trains on this machine."""
    if run.job.renders and run.job.unet.device == "cuda":
        try:
            resolve("isptune.training:choose_device")("cuda")
        except IsptuneError as error:
            raise IsptuneError(f"{run.source}: unet.{error}") from None


def _check_names(run: Run) -> None:
    job = run.job
    overridden(run.space.parameters, job.unet.ranges, "unet.ranges")
    for key, names in (
        ("table.shared", job.table.shared if job.table else []),
        ("landscapes.parameters", job.landscapes.parameters if job.landscapes else []),
    ):
        for name in names:
            if name not in run.space.tuned:
                raise IsptuneError(f"{key}: {unknown('tuned parameter', name, run.space.tuned)}")
    for name in job.landscapes.parameters if job.landscapes else ():
        if run.space.parameters[name].array:
            raise IsptuneError(
                f"landscapes.parameters: {name} is an array, and a landscape sweeps one number"
            )
    if job.table and not set(run.space.tuned) - set(shared_names(run)):
        raise IsptuneError("table.shared: every parameter is shared, which leaves nothing for a table")


def _check_gradients(run: Run) -> None:
    for name in (name for name in run.job.objective if not needs_frames(name)):
        if getattr_static(metric_class(name), "differentiable") is getattr_static(Metric, "differentiable"):
            raise IsptuneError(f"objective: {name} has no gradient, so it cannot be tuned on a U-Net")


def _check_isp(run: Run) -> None:
    options = run.job.isp
    if options.command:
        from isptune.isps.command import check_command

        check_command(options, run.space.tuned)
    elif options.python:
        module = Own(options.python).module
        if not module_files(module, options.directory) and not find_spec(module.partition(".")[0]):
            raise IsptuneError(f"isp.python: there is no module {module!r} in {options.directory}")
    elif not options.builtin and not run.driven:
        raise IsptuneError("isp: give `builtin`, `python` or `command`, or drive it with `isptune ask`")


def check_job(run: Run) -> None:
    run.space  # noqa: B018 - building it checks it.
    take_stills(run)
    items = run.items
    with about(run.source):
        _check_names(run)
        check_config(run.job.isp, run.folder)
        _check_isp(run)
        for name in run.job.scored:
            if isinstance(name, Own):
                metric_class(name)
        if run.job.renders:
            _check_gradients(run)
        preview_items(run.job)
        split_items(items, run.job.data.test_share)
        if blocks := run.job.sidd_benchmark:
            if run.driven:
                raise IsptuneError("sidd_benchmark: it needs an ISP that isptune can call")
            resolve("isptune.job.sidd_benchmark:check_blocks")(
                blocks, items[0].load().capture.raw is not None
            )
        if table := run.job.table:
            for item in items:
                value = item.columns.get(table.column)
                if value is None or (value <= 0 and table.interpolation == "log"):
                    raise IsptuneError(f"table.column: {item.name} has no positive {table.column!r}")
