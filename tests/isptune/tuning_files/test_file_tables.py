"""Tables in a tuning file's own lists, and `isp.set`. Each format's usual parser reads the result."""

import json
import random
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from isptune import IsptuneError
from isptune.cli import main
from isptune.config.base import parse
from isptune.isps.command import check_command, placeholders
from isptune.isps.config_file import ConfigFile, write_tuned
from isptune.isps.parameters import build_space
from isptune.job.file_table import own_settings, shared_names, whole_file
from isptune.job.run import Run
from isptune.job.tuning import Job
from isptune.tuning_files.document import read_document
from isptune.tuning_files.tables import table_edits


def xml_text(tree):
    cells = "".join(
        f'\n  <rows ct="{row["ct"]}"><m>{row["m"][0]} {row["m"][1]}</m><other>{row["other"]}</other></rows>'
        for row in tree["b"]["rows"]
    )
    return f"<b>{cells}\n  <rows_len>{tree['b']['rows_len']}</rows_len></b>"


def xml_tree(text):
    root = ElementTree.fromstring(text)
    rows = [
        {"ct": int(row.get("ct")), "m": [*map(float, row[0].text.split())], "other": int(row[1].text)}
        for row in root.iter("rows")
    ]
    return {"b": {"rows": rows, "rows_len": int(root.find("rows_len").text)}}


FORMS = {
    "flat.json": (json.dumps, json.loads),
    "indented.json": (lambda tree: json.dumps(tree, indent=2).replace("\n", "\r\n"), json.loads),
    "block.yaml": (lambda tree: yaml.safe_dump(tree).replace("- ct", "-   # c\n    ct"), yaml.safe_load),
    "mixed.yaml": (lambda tree: yaml.safe_dump(tree, default_flow_style=None), yaml.safe_load),
    "flow.yaml": (lambda tree: yaml.safe_dump(tree, default_flow_style=True), yaml.safe_load),
    "a.xml": (xml_text, xml_tree),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_list_takes_any_knots_and_blends_what_is_not_tuned(tmp_path, name):
    write, read = FORMS[name]
    for seed in range(12):
        rng = random.Random(seed)
        old, knots = (sorted(rng.sample(range(2000, 9000, 500), rng.randint(2, 5))) for _ in range(2))
        others, order = [rng.randrange(999) for _ in old], rng.choice([1, -1])
        rows = [{"ct": ct, "m": [1.5, 2.5], "other": other} for ct, other in zip(old, others, strict=True)]
        (tmp_path / name).write_bytes(write({"b": {"rows": rows[::order], "rows_len": len(old)}}).encode())
        tuned = [[rng.random(), 0.5] for _ in knots]
        longer, edits = table_edits(
            read_document(tmp_path / name), {"rows[:].m": tuned}, "ct", knots, "linear"
        )
        block = read(longer.written(edits)[0].decode())["b"]
        assert [(row["ct"], row["m"]) for row in block["rows"][::order]] == list(
            zip(knots, tuned, strict=True)
        )
        found = [row["other"] for row in block["rows"][::order]]
        assert found == pytest.approx(np.interp(knots, old, others), abs=0.51) and block["rows_len"] == len(
            knots
        )


def test_parallel_lists_grow_together(tmp_path):
    form = '[nr]\nIsoCnt = "{}"\nIso = "{}"\nA = "{}"\nB = "{}"\nTaps = "1, 2, 1"\n'
    (tmp_path / "a.ini").write_text(form.format(2, "100, 1600", "1, 1", "10, 50"))
    longer, edits = table_edits(
        read_document(tmp_path / "a.ini"), {"A[:]": [4, 5, 6]}, "iso", [100, 400, 1600], "log"
    )
    assert longer.written(edits)[0].decode() == form.format(3, "100, 400, 1600", "4, 5, 6", "10, 30, 50")


SENSOR = {"w": 0, "wb": [1.0, 1.0], "k": 1.0, "nr": [{"iso": 100, "s": 0.1}, {"iso": 800, "s": 0.5}]}
ROWS = {"nr[:].s": {"range": [0, 1]}, "k": {"range": [0, 2]}}


@pytest.fixture
def job(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(SENSOR))

    def make(table, parameters=ROWS, **keys):
        isp = {
            "command": ["isp", "{config}", "{output}"],
            "config": "a.json",
            "parameters": parameters,
        } | keys
        made = parse(Job, {"data": {"samples": {}}, "isp": isp, "table": table}, "job", tmp_path)
        check_command(made.isp, build_space(made.isp).parameters)
        return made

    return make


def test_a_call_gets_one_value_in_every_entry_and_the_shots_values(job, tmp_path):
    made = job({"key": "iso"}, set={"wb": ["{shot.gain_r}", 1], "w": {"width": None}, "name": "a{width}"})
    assert made.table.knots == [100, 800] and "shot.gain_r" in placeholders(made.isp)
    params = {"nr[:].s": 0.3, "k": 2.0}
    call = ConfigFile(made.isp).write(tmp_path, params, {"shot.gain_r": 1.8, "width": 640})
    rows = [row | {"s": 0.3} for row in SENSOR["nr"]]
    assert json.loads(call.read_text()) == {"w": 640, "wb": [1.8, 1], "k": 2, "nr": rows, "name": "a640"}
    run = Run(made, tmp_path, "job")
    assert own_settings(run) == [{"nr[:].s": 0.1, "k": 1}, {"nr[:].s": 0.5, "k": 1}] and shared_names(
        run
    ) == ["k"]
    (shipped,) = write_tuned(made.isp, tmp_path, whole_file(run, [params, params | {"nr[:].s": 0.5}]))
    assert json.loads(shipped.read_text()) == SENSOR | {"k": 2, "nr": [rows[0], SENSOR["nr"][1]]}


@pytest.mark.parametrize(
    ("table", "keys", "cause"),
    [
        (None, {}, "every entry of a list; add a `table`"),
        ({"key": "isos"}, {}, r"a\.json: no value is at 'nr\[:\].isos' .there is a key 'iso'"),
        ({"key": "iso", "knots": [1]}, {}, "table.knots"),
        ({"key": "iso"}, {"parameters": {"k": ROWS["k"]}}, r"no parameter has \[:\]"),
        ({}, {"set": {"k": 1}}, "also the place of 'k'"),
        ({}, {"set": {"wbb": 1}}, r"isp.set: .*a\.json: .*did you mean 'wb'"),
        ({}, {"set": {"w": "{widht}"}}, "did you mean 'width'"),
    ],
)
def test_a_mistake_is_named_before_any_trial(job, table, keys, cause):
    with pytest.raises(IsptuneError, match=cause):
        job(table, **keys)


@pytest.fixture
def firmware(toy, monkeypatch):
    """An ISP that blends the file's gains itself, at the temperature that `set` gives it."""

    def call(words, *_):
        tuning = json.loads(Path(words[1]).read_text())
        gain = np.interp(
            tuning["now"], *zip(*((row["ct"], row["gain"]) for row in tuning["rows"]), strict=True)
        )
        np.save(words[3], np.load(words[2]) * np.float32(gain))
        return ""

    monkeypatch.setattr("isptune.isps.command.run_command", call)
    rows = [{"ct": ct, "gain": gain} for ct, gain in ((3000, 0.6), (5000, 1.0), (9000, 1.2))]
    (toy.folder / "a.json").write_text(json.dumps({"now": 0, "rows": rows}))

    def tune(planted, **table):
        lines = ["input,target,scene,split,cct"]
        for scene, cct in [(0, 3000), (0, 5000), (1, 3000), (1, 5000), (2, 4000), (3, 4500)]:
            gain = np.float32(np.interp(cct, [3000, 5000], planted))
            np.save(toy.folder / f"{scene}-{cct}.npy", gain * np.load(toy.folder / f"in{scene}.npy"))
            lines.append(f"in{scene}.npy,{scene}-{cct}.npy,s{scene},{'test' if scene > 1 else 'train'},{cct}")
        (toy.folder / "pairs.csv").write_text("\n".join(lines))
        isp = {"command": ["isp", "{config}", "{input}", "{output}"], "config": "a.json", "noisy": False}
        isp |= {"input_format": "npy", "output_format": "npy", "set": {"now": "{shot.cct}"}}
        isp["parameters"] = {"rows[:].gain": {"range": [0.4, 1.4]}}
        metrics = toy.tune(
            isp, budget=10, table={"column": "cct", "key": "ct", "interpolation": "linear"} | table
        )
        return metrics, json.loads((toy.out / "tuned" / "a.json").read_text())

    return tune


def test_a_table_is_tuned_in_its_list_and_a_knot_with_no_capture_stays(firmware, toy, capsys):
    metrics, shipped = firmware([0.8, 0.9])
    assert [row["gain"] for row in shipped["rows"]] == pytest.approx([0.8, 0.9, 1.2], abs=0.01)
    assert metrics["ship"] == "tuned/a.json" and metrics["tuned"]["psnr"] > 45 and shipped["now"] == 0
    main(["export", str(toy.out), "--into", str(toy.folder / "a.json")])
    assert json.loads((toy.folder / "a.json").read_text()) == shipped


def test_the_baseline_is_the_files_own_table(firmware, toy):
    metrics, shipped = firmware([0.6, 1.0], knots=[3000, 5000])
    assert metrics["default"]["psnr"] > 60 and not metrics["ship"]
    assert shipped == json.loads((toy.folder / "a.json").read_text())
