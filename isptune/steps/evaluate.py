"""The `evaluate` stage: compare the defaults and the result on whole frames, and decide what to ship."""

from isptune.checks.states import HELD_OUT
from isptune.evaluation.decision import decide
from isptune.evaluation.heldout import HeldOut
from isptune.evaluation.knots import judged
from isptune.evaluation.record import evaluation_record, metrics_record
from isptune.io.files import replacing, write_json
from isptune.isps.config_file import write_tuned
from isptune.job.file_table import own_settings, whole_file
from isptune.job.run import Run
from isptune.results import EVALUATION
from isptune.search.result import Search, read_search


def _deliver(run: Run, search: Search, ships: bool) -> str | None:
    """Write tuned/, and return the file to ship. With none, tuned/ has the user's own values."""
    params, table = (search.params, search.table) if ships else (whole_file(run), None)
    if table and table.get("key"):
        params = whole_file(run, table["settings"])
    written = write_tuned(run.job.isp, run.folder, params, table)
    if not ships:
        return None
    if written:
        return "tuned" if len(written) > 1 else written[0].relative_to(run.folder).as_posix()
    return "details/table.csv" if table else "best.yaml"


def evaluate(run: Run) -> None:
    """Write metrics.json, evaluation.json, details/ and tuned/."""
    search = read_search(run.folder)
    search, comparison = judged(held := HeldOut(run, search.profile, run.folder / HELD_OUT), search)
    decision = decide(comparison, search, own_settings(run))
    ship = _deliver(run, search, decision.ships)
    with replacing(run.folder / "details") as details:
        evaluation = evaluation_record(held, search, comparison, decision, ship, details)
    write_json(run.folder / EVALUATION, evaluation)
    write_json(run.folder / "metrics.json", metrics_record(evaluation))
