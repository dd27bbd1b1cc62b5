"""Copies of a workspace, with real DVC and a folder as the remote."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path, PureWindowsPath

import pytest
from dvc.repo import Repo
from isptune.flows.workspace import snapshot
from isptune.flows.workspace.checkout import Checkout
from isptune.flows.workspace.snapshot import (
    lay_out,
    link_untracked,
    merge_entries,
    pack,
    tracked,
    unpack,
    unpack_entries,
)

from isptune.errors import IsptuneError

FIXTURES = Path(__file__).parent.parent / "fixtures"
PIPELINE = """
stages:
  first:
    cmd: mkdir -p data/a/journal && echo trial >> data/a/journal/trials
    deps: [tool.sh]
    outs: [{data/a/journal: {persist: true}}]
    meta: {pool: capture}
  second:
    foreach: [x, y]
    do:
      cmd: cp data/a/journal/trials data/a/${item}
      deps: [data/a/journal/trials]
      outs: ["data/a/${item}"]
"""


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    root = tmp_path / "a clone"
    (root / "data").mkdir(parents=True)
    monkeypatch.chdir(root)
    subprocess.run(["git", "init", "-q"], check=True)
    Repo.init(str(root)).close()
    remote = "[core]\nanalytics = false\nremote = team\n['remote \"team\"']\nurl = ../../remote\n"
    files = {".dvc/config": remote, "dvc.yaml": PIPELINE, "params.yaml": "data: ../beside\n", "tool.sh": "1"}
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "tool.sh").chmod(0o755)
    subprocess.run(["git", "add", "."], check=True)
    return Checkout(root)


def copy_of(clone):
    os.chdir(clone.root)
    copy = lay_out(clone.root / ".prefect" / "key" / "workspace", pack(clone.root, tracked(clone)), clone)
    link_untracked(copy, clone)
    return copy


def test_the_graph_is_dvc_s(clone):
    graph = clone.graph()
    assert {name: (node.pool, set(node.upstream)) for name, node in graph.items()} == {
        "first": ("capture", set()),
        "second@x": ("cpu", {"first"}),
        "second@y": ("cpu", {"first"}),
    }
    assert list(clone.graph(["y"])) == ["first", "second@y"]
    assert clone.inputs("second@x") == [clone.root / "data/a/journal/trials"]
    (clone.root / "dvc.yaml").write_text(PIPELINE.replace("capture", "captur"))
    with pytest.raises(IsptuneError, match="first: meta: unknown pool 'captur'; did you mean 'capture'"):
        clone.graph()


def test_a_copy_has_edits_and_borrows_data_but_never_outputs(clone):
    clone.reproduce("first")
    for name in ("tool.sh", "secret.env", "data/pairs.csv", "data/a/checkpoint", "../beside"):
        (clone.root / name).write_text(name)
    assert "secret.env" not in tracked(clone)
    copy = copy_of(clone)
    for name in ("tool.sh", "data/pairs.csv", "../beside"):
        assert (copy.root / name).read_text() == name
    assert os.access(copy.root / "tool.sh", os.X_OK)
    assert not (copy.root / "data" / "a").exists()

    subprocess.run(["git", "add", "secret.env"], cwd=clone.root, check=True)
    (clone.root / "tool.sh").unlink()
    copy = copy_of(clone)
    assert not (copy.root / "secret.env").is_symlink()
    assert not (copy.root / "tool.sh").exists()


def test_a_journal_outlives_a_retry_and_yields_to_a_newer_result(clone):
    def retry():
        copy = copy_of(clone)
        merge_entries(copy, clone.entries())
        with copy.locked():
            copy.restore_absent(copy.outputs(["first"]), remote=True)
        return copy.root / "data/a/journal/trials"

    clone.reproduce("first")
    journal = retry()
    assert journal.read_text() == "trial\n"
    journal.unlink()
    journal.write_text("trial\ninterrupted\n")
    assert retry().read_text() == "trial\ninterrupted\n"
    os.chdir(clone.root)
    (clone.root / "tool.sh").write_text("2")
    clone.reproduce("first")
    assert retry().read_text() == "trial\ntrial\n"


@pytest.mark.parametrize("remote", [False, True])
def test_an_output_that_nobody_has_is_stale(clone, remote):
    clone.reproduce("first")
    for name in ("data", ".dvc/cache", "../site"):
        shutil.rmtree(clone.root / name)
    fresh = Checkout(clone.root)
    with fresh.locked():
        fresh.push(fresh.outputs())
        fresh.restore_absent(fresh.outputs(), remote)
        assert fresh.stale("first")


def test_edited_data_must_be_committed_first(clone):
    (clone.root / "data" / "pairs.csv").write_text("one")
    clone.repo.add("data/pairs.csv")
    assert "data/pairs.csv.dvc" in tracked(clone)
    (clone.root / "data" / "pairs.csv").write_text("other")
    with pytest.raises(IsptuneError, match=r"pairs\.csv: it has changed since `dvc add`"):
        tracked(clone)


def test_objects_go_through_the_remote_and_damage_is_noticed(clone):
    name = clone.put(b"files")
    shutil.rmtree(clone.root / ".dvc" / "cache")
    assert Checkout(clone.root).get(name) == b"files"
    cached = Path(clone.repo.cache.local.oid_to_path(name))
    cached.unlink()
    cached.write_bytes(b"fil")
    with pytest.raises(IsptuneError, match="damaged"):
        clone.get(name)
    with pytest.raises(IsptuneError, match="lacks this run's files"):
        clone.get("0" * 32)


def test_stored_formats(monkeypatch):
    assert unpack((FIXTURES / "run-files-v1.tar").read_bytes()) == {"params.yaml": (b"seed: 0\n", 0o644)}
    assert unpack_entries((FIXTURES / "run-lock-v1.json").read_bytes()) == {"first": {"cmd": "true"}}
    with monkeypatch.context() as newer:
        newer.setattr(snapshot, "VERSION", 2)
        archive = pack(FIXTURES, ["run-lock-v1.json"])
    with pytest.raises(IsptuneError, match="newer isptune"):
        unpack(archive)
    with pytest.raises(IsptuneError, match="newer isptune"):
        unpack_entries(json.dumps({"version": 2}).encode())


@pytest.mark.parametrize(
    "name",
    [
        "../outside",
        "/outside",
        ".dvc/config",
        ".",
        ".GIT/config",
        ".git./config",
        r"a\..\..\b",
        r"\b",
        "C:b",
        "D:/b",
    ],
)
def test_an_archive_stays_inside_its_folder(tmp_path, monkeypatch, name):
    if "\\" in name or ":" in name:
        monkeypatch.setattr(snapshot, "PurePath", PureWindowsPath)
    with tarfile.open(tmp_path / "files.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    with pytest.raises(IsptuneError, match="no file of a workspace"):
        unpack((tmp_path / "files.tar").read_bytes())
