"""A finished run's own copy of its results, as someone with only a browser reaches it."""

import re
import shutil
import zipfile
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from isptune.flows.results import keep_results
from isptune.flows.summary import markdown
from isptune.flows.workspace.clone import RESULTS_PATH, Clone

from isptune.io.files import write_json, write_text


@pytest.mark.parametrize("ship", ["best.yaml", "details/table.csv", "tuned"])
def test_whatever_ships_can_be_downloaded(tmp_path, ship):
    folder, clone = tmp_path / "data" / "job", Clone(tmp_path)
    for file in ("best.yaml", "details/table.csv", "tuned/a.xmp", "tuned/b.dtstyle"):
        write_text(folder / file, file)
    decision = {"version": 2, "kind": "other", "status": "Better", "verdict": "Yes.", "ship": ship}
    write_json(folder / "evaluation.json", decision)
    node = SimpleNamespace(metrics=[folder / "metrics.json"], outputs=[*folder.iterdir()])
    _, evaluations = keep_results(clone, tmp_path, [SimpleNamespace(node=node, status="ran")])
    shutil.rmtree(folder)
    link = re.search(rf"\[Download.*?\]\({RESULTS_PATH}/(.*?)\)", markdown(*evaluations.popitem(), clone))[1]
    if (file := clone.results / unquote(link)).suffix == ".zip":
        assert sorted(zipfile.ZipFile(file).namelist()) == ["a.xmp", "b.dtstyle"]
    else:
        assert file.read_text() == ship
