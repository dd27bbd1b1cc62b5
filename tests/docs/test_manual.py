"""The manual against the code: its links, its reference, its messages, its commands and its jobs."""

import argparse
import ast
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from mkdocs.commands.build import build
from mkdocs.config import load_config

from isptune.cli import main
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml
from isptune.job.tuning import Job
from isptune.job.workspace import KINDS, Workspace
from isptune.registry import resolve

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SOURCE = [path for folder in ("isptune", "flows", "stages") for path in (ROOT / folder).rglob("*.py")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(script):
    return [shlex.split(line, comments=True)[1:] for line in re.findall(r"^isptune .*", script, re.MULTILINE)]


def test_the_site_builds_with_no_broken_link(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    assert "--no-browser" in (tmp_path / "docs/reference/commands.html").read_text("utf-8")
    assert "check_metric" in (tmp_path / "docs/reference/python.html").read_text("utf-8")


def test_the_page_of_keys_is_current():
    generator = runpy.run_path(str(DOCS / "reference" / "generate.py"))
    assert generator["KEYS"].read_text("utf-8") == generator["keys_page"](), "run `make docs`"


def test_the_pages_that_the_code_names_exist():
    for path in [*SOURCE, *(ROOT / "benchmarks").rglob("*.py"), *(ROOT / "examples").rglob("*.yaml")]:
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8")):
            assert (ROOT / page).is_file(), path


def test_troubleshooting_quotes_the_codes_messages():
    nodes = (node for path in SOURCE for node in ast.walk(ast.parse(path.read_bytes())))
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quoted = re.findall(r"^\| `(.*?)` \|", (DOCS / "troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    assert quoted and [message for message in quoted if message not in strings] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_command_and_job_is_valid(page):
    for name, *words in commands("".join(blocks(page, "sh"))):
        resolve(f"isptune.cli.{name}").configure(parser := argparse.ArgumentParser(allow_abbrev=False))
        parser.parse_args(words)
        assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))
        if name == "tune" and words[0].startswith("examples/"):
            parse(Job, read_yaml(ROOT / words[0]), words[0], (ROOT / words[0]).parent, present=False)
    for text in blocks(page, "yaml"):
        if quoted := re.match(r"# (examples/\S+)\n", text):
            assert text[quoted.end() :] == (ROOT / quoted[1]).read_text("utf-8")
        keys = yaml.safe_load(text)
        if keys.keys() <= Workspace.model_fields.keys():
            workspace = parse(Workspace, keys, page.name)
            for kind in KINDS:
                for name in getattr(workspace, kind):
                    workspace.entry(kind, name, present=False)
        elif "mine:" not in text and "reference:" not in text and "[:]" not in text:  # These read files.
            isp = {"command": ["isp"], "parameters": {"gain": 1}} | keys.get("isp", {})
            isp = keys["isp"] if "builtin" in isp else isp
            parse(Job, {"data": {"samples": "raw"}} | keys | {"isp": isp}, page.name, present=False)


def test_the_python_page_runs():
    names = {}
    exec("".join(blocks(DOCS / "python.md", "python")), names)
    assert names["result"].params == pytest.approx({"gain": 0.8, "gamma": 1.5}, abs=0.03)
    assert names["picture"].mean() == pytest.approx(0.9 / 2.5, abs=0.02)


FEW = {"photos": ["cat", "coffee", "coins"]}
SMALL = {
    "own-isp/job": {"budget": 2, "isp": {"noisy": False}},
    "pairs": {"budget": 6, "data": {"samples": FEW}},
    "next-sensor": {"budget": 2, "data": {"samples": FEW}},
    "gain-table": {
        "budget": 4,
        "data": {"samples": FEW | {"iso": [100, 400]}},
        "table": {"knots": [100, 400]},
    },
}


def merged(job, changes):
    if not isinstance(changes, dict):
        return changes
    return job | {key: merged(job.get(key, {}), value) for key, value in changes.items()}


def outline(text):
    """An output's first words, without the figures that depend on a job's size."""
    return re.findall(r"[A-Za-z]+", text)[:3]


@pytest.mark.parametrize(
    "pages",
    [("quick-start", "capture", "tuning-files", "export"), ("data", "next-sensor", "explore"), ("tables",)],
    ids=lambda pages: pages[0],
)
def test_the_commands_print_what_their_pages_show(pages, tmp_path, monkeypatch, capsysbinary):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name, changes in SMALL.items():
        path = tmp_path / "examples" / f"{name}.yaml"
        path.write_text(yaml.safe_dump(merged(read_yaml(path), changes), sort_keys=False))
    monkeypatch.chdir(tmp_path)
    for page in pages:
        text = (DOCS / f"{page}.md").read_text("utf-8")
        for script, shown in re.findall(r"```sh\n([^`]*)```\n\n```text\n(.*?)```", text, re.DOTALL):
            for words in commands(script):
                capsysbinary.readouterr()
                main(words + ["--force"] * (words[:2] == ["export", "runs/first"]))  # It had too few trials.
            out, err = capsysbinary.readouterr()
            printed = (out or err).decode()  # `export --into` lists its changes on stderr.
            if shown.startswith("..."):
                assert shown.strip(".\n") in printed
            else:
                assert outline(shown) == outline(printed)
