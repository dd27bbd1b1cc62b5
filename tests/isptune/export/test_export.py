import csv
import json
import math
import re
import subprocess

import pytest
import yaml

from isptune.cli import main
from isptune.config.base import parse
from isptune.config.yamlfile import yaml_text
from isptune.job.tuning import Job, TableOptions
from isptune.search.gain_table import interpolate
from isptune.space import Space

BEST = {"strength": 0.25, "radius": 3, "demosaic": "malvar", "sharpen": True}
TABLE = {
    "column": "iso",
    "knots": [100.0, 1600.0],
    "settings": [{"nr": 0.5, "gamma": 2}, {"nr": 4.0, "gamma": 2}],
}
HOSTILE = {
    "*/ int x; /*": "*/ #error",
    "=cmd|'/c calc'!A1": '=1+1 "q" \\',
    "<b>a</b>\n#error": "??/\n1",
    "a.b": -1,
    "a_b": 1e-05,
    "A-B": False,
    "写真": "é9",
    "tuning_h": "no",
}


@pytest.fixture
def export(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)

    def run(*words, best=BEST, **evaluation):
        (tmp_path / "best.yaml").write_text(yaml_text(best), encoding="utf-8")
        (tmp_path / "evaluation.json").write_text(json.dumps({"version": 1} | evaluation))
        main(["export", ".", *words])
        return capsysbinary.readouterr().out.decode()

    return run


@pytest.fixture
def update(export, tmp_path):
    def run(name, text, places=None, **result):
        (tmp_path / name).write_bytes(text.encode())
        (tmp_path / "map.yaml").write_text(yaml_text(places or {}))
        export("--into", name, "--map", "map.yaml", **result)
        return (tmp_path / name).read_bytes().decode()

    return run


@pytest.fixture
def compiled(tmp_path, program):
    def run(body):
        source = (
            f'#include <stdio.h>\n#include "t.h"\n#include "t.h"\nint main(void) {{ {body} return 0; }}\n'
        )
        (tmp_path / "main.c").write_text(source)
        subprocess.run(
            [program("gcc"), "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c"], check=True
        )
        return subprocess.run(["./a.out"], check=True, capture_output=True).stdout.decode()

    return run


def test_hostile_names_stay_text(export, compiled):
    assert json.loads(export(best=HOSTILE)) == HOSTILE
    assert yaml.safe_load(export("--format", "YAML", best=HOSTILE)) == HOSTILE
    header, row = csv.reader(export("--format", "csv", best=HOSTILE).splitlines(keepends=True))
    assert (header[1], row[1], row[3]) == ("'=cmd|'/c calc'!A1", '\'=1+1 "q" \\', "-1")
    export("--out", "t.h", best=HOSTILE)
    macros = "INT_X CMD_C_CALC_A1 B_A_B_ERROR A_B_2 A_B A_B_3 PARAMETER TUNING_H_2".replace(" ", ", ISPTUNE_")
    printed = compiled(f'printf("%s~%s~%s~%d~%g~%d~%s~%s", ISPTUNE_{macros});')
    assert printed.split("~") == [str(0 if value is False else value) for value in HOSTILE.values()]


def test_a_gain_table_in_every_format(export, compiled, tmp_path):
    rows = [{"iso": 100, "nr": 0.5, "gamma": 2}, {"iso": 1600, "nr": 4.0, "gamma": 2}]
    assert json.loads(export(table=TABLE)) == yaml.safe_load(export("--format", "yaml", table=TABLE)) == rows
    assert export("--format", "csv", table=TABLE).split() == ["iso,nr,gamma", "100,0.5,2", "1600,4.0,2"]
    export("--out", "t.h", "--prefix", "cam", table=TABLE)
    assert (
        compiled('int iso[CAM_KNOTS] = CAM_ISO; float nr[] = CAM_NR; printf("%d %g", iso[1], nr[0]);')
        == "1600 0.5"
    )
    (tmp_path / "t.txt").write_text("iso = [{iso}]; nr = {{nr}}; gamma = {gamma[0]}")
    assert export("--template", "t.txt", table=TABLE) == "iso = [100, 1600]; nr = {0.5, 4.0}; gamma = 2"
    assert json.loads(export("--single", table=TABLE)) == BEST


ARRAYS = {"ccm": [[1.5, -0.5], [0.0, 1.0]], "lut": [0, 7, 9]}
ARRAY_TABLE = {"column": "cct", "knots": [3000, 5000], "settings": [{"ccm": [1.5, 2.5]}, {"ccm": [3.5, 4.5]}]}


def test_arrays_in_every_format(export, compiled, tmp_path):
    assert (
        json.loads(export(best=ARRAYS)) == yaml.safe_load(export("--format", "yaml", best=ARRAYS)) == ARRAYS
    )
    (row,) = csv.DictReader(export("--format", "csv", best=ARRAYS).splitlines())
    assert (len(row), row["ccm[0][1]"], row["lut[2]"]) == (7, "-0.5", "9")
    export("--out", "t.h", best=ARRAYS)
    assert (
        compiled('float m[2][2] = ISPTUNE_CCM; int t[] = ISPTUNE_LUT; printf("%g %d", m[0][1], t[1]);')
        == "-0.5 7"
    )
    export("--out", "t.h", table=ARRAY_TABLE)
    assert compiled('float m[ISPTUNE_KNOTS][2] = ISPTUNE_CCM; printf("%g", m[1][0]);') == "3.5"
    (tmp_path / "t.txt").write_text("{ccm}; {lut}")
    assert export("--template", "t.txt", best=ARRAYS) == "[[1.5, -0.5], [0.0, 1.0]]; [0, 7, 9]"
    for last in (8, 9):
        export("--out", "t.json", best={"lut": list(range(last * 10, last * 10 + 20))})


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("t.ini", "[c]\ncct={0};{3};\n[m]\nx=1"),
        ("t.json", '{{"cct": [{0}, {3}], "ccm": [[{1}, {2}], [{4}, {5}]]}}'),
        ("t.xml", '<r><set cct="{0}"><ccm>{1} {2}</ccm></set><set cct="{3}"><ccm>{4} {5}</ccm></set></r>'),
    ],
)
def test_a_gain_table_of_arrays_goes_into_a_file(update, name, form):
    places = {"ccm": None} if name == "t.ini" else {}
    after = update(name, form.format(1, 0.5, 0.5, 2, 0.5, 0.5), places, table=ARRAY_TABLE)
    assert after == form.format(3000, 1.5, 2.5, 5000, 3.5, 4.5)


def test_an_integer_stays_one_and_only_a_meant_key_is_added(update, export, tmp_path):
    text = '{"black": 64, "nr": 1, "sdn": {}}'
    assert (
        update("t.json", text, best={"black": 70.4, "sdn.x": 0.5})
        == '{"black": 70, "nr": 1, "sdn": {"x": 0.5}}'
    )
    with pytest.raises(SystemExit, match=r"line 1 holds an integer, and 0\.4 is far from one"):
        update("t.json", text, best={"nr": 0.4})
    export("--into", "t.json", "--fractions", best={"nr": 0.4})
    assert json.loads((tmp_path / "t.json").read_text())["nr"] == 0.4
    parameters = [{"name": "both", "choices": None, "paths": ["black", "nr"]}]
    assert update("t.json", text, best={"both": 2.5}, parameters=parameters) == text.replace(
        "64", "2.5"
    ).replace("1", "2.5")


def test_a_parameter_may_be_named_like_the_column(export):
    assert json.loads(export(table=TABLE | {"column": "nr"}))[0] == {"nr_knot": 100, "nr": 0.5, "gamma": 2}


def test_a_table_that_was_not_evaluated_is_not_passed_over(export, tmp_path):
    export()
    (tmp_path / "evaluation.json").unlink()
    (tmp_path / "search.json").write_text(json.dumps({"table": TABLE}))
    with pytest.raises(SystemExit, match="gain table has not been scored"):
        main(["export", "."])
    main(["export", ".", "--single"])


@pytest.mark.parametrize(
    "words", [["t.json"], ["t.yaml"], ["t.csv"], ["t.h"], ["t.pp3", "--template", "t.txt"]], ids=str
)
def test_only_an_earlier_export_is_replaced(export, tmp_path, words):
    (tmp_path / "t.txt").write_text("Amount={strength}\nMethod={demosaic}")
    out, parameters = tmp_path / words[0], [{"choices": ["bi-linear", "malvar"]}, {"choices": None}]
    export("--out", *words, best={"strength": -1e-05, "radius": 7, "demosaic": "bi-linear", "sharpen": False})
    export("--out", *words, parameters=parameters)
    assert "malvar" in out.read_text()
    for text in ("budget: 100\n", '{"strength": 1, "black": 64}', "11,12,13,14,15,16"):
        out.write_text(text)
        with pytest.raises(SystemExit, match="more than an earlier export"):
            export("--out", *words, parameters=parameters)
        assert out.read_text() == text


@pytest.mark.parametrize("interpolation", ["log", "linear"])
def test_the_formulas_in_a_header_give_the_scored_blend(export, interpolation):
    space = Space({"nr": {"range": [0.1, 9], "log": True}, "mix": {"range": [0, 1]}})
    table = {"column": "iso", "knots": [100, 1600], "interpolation": interpolation}
    settings = [{"nr": 0.5, "mix": 0.9}, {"nr": 4.0, "mix": 0.1}]
    rows = [{"name": name, "choices": None, "log": own.log} for name, own in space.parameters.items()]
    header = export("--format", "c", table=table | {"settings": settings}, parameters=rows)
    known = {"log": math.log, "key": 300, "k0": 100, "k1": 1600}
    t = eval(re.search(r"let t = (.*)\. \*/", header)[1], known)
    scored = interpolate(
        space, settings, TableOptions(**table).place({"iso": 300}), interpolation == "linear"
    )
    for name, value in scored.items():
        formula = re.search(rf"/\* {name}: (.*) \*/", header)[1]
        assert eval(formula, {"t": t, "a": settings[0][name], "b": settings[1][name]}) == pytest.approx(value)


def test_every_export_of_a_table_says_how_to_blend_it(export, compiled, capsysbinary):
    table = TABLE | {"settings": [{"*/ m\n": "x", "n": 2, "same": 1}, {"*/ m\n": "y", "n": 8, "same": 1}]}
    rows = [
        {"name": "*/ m\n", "choices": ["x", "y"]},
        {"name": "n", "choices": None, "step": 2, "low": 0, "default": 4, "when": {"same": [1]}},
    ]
    text = export("--format", "yaml", table=table, parameters=rows)
    assert len(yaml.safe_load(text)) == 2 and "a up to t = 0.5" in text and "# same" not in text
    assert "# n: a + t * (b - a), rounded to a step of 2 from 0; 4 unless same is one of [1]" in text
    for name in ("t.h", "t.yaml"):
        export("--out", name, table=table, parameters=rows)
        export("--out", name, table=table | {"interpolation": "linear"}, parameters=rows)
    compiled("")
    main(["export", ".", "--format", "csv"])
    assert b"n: a + t * (b - a), rounded" in capsysbinary.readouterr().err


def test_libcamera_gets_only_a_table_that_was_scored_as_it_blends(update, tmp_path):
    form = "version: 1\nalgorithms:\n- Nr: {{iso: [{}, {}], nr: [{}, {}], gamma: 2}}\n"
    with pytest.raises(SystemExit, match="libcamera blends linearly"):
        update("t.yaml", form.format(1, 2, 3.0, 4.0), table=TABLE)
    after = update("t.yaml", form.format(1, 2, 3.0, 4.0), table=TABLE | {"interpolation": "linear"})
    assert after == form.format(100, 1600, 0.5, 4.0)
    isp = {"command": ["isp"], "config": "t.yaml", "parameters": {"gamma": {"range": [1, 3]}}}
    for stated, taken in ({}, "linear"), ({"Interpolation": "log"}, "log"):
        job = {"data": {"samples": {}}, "isp": isp, "table": {"knots": [1, 2]} | stated}
        assert parse(Job, job, "job", tmp_path).table.interpolation == taken


def test_a_format_of_the_users_own(export, tmp_path):
    (tmp_path / "Regs.py").write_text("def text(t): return f'R={t.rows[0][\"radius\"]}'\ndef bad(t): 1 / 0")
    assert export("--format", "Regs:text") == "R=3"
    with pytest.raises(SystemExit, match="Regs:bad raised ZeroDivisionError"):
        export("--format", "Regs:bad")


def test_a_point_of_the_tradeoff(export):
    front = {"points": [{"point": 1, "params": {"a": 1}}, {"point": 2, "params": {"a": 5}}]}
    assert json.loads(export("--point", "2", front=front)) == {"a": 5}
    with pytest.raises(SystemExit, match="no point 3; its points are 1, 2"):
        export("--point", "3", front=front)


def test_a_point_that_gains_in_neither_metric_needs_a_flag(export):
    scores = [{"snr": 31, "overshoot": 9}, {"snr": 29, "overshoot": 9}]
    points = [{"point": n, "params": {"a": n}, "scores": own} for n, own in enumerate(scores, 1)]
    result = {
        "front": {"points": points},
        "scores": {"default": {"snr": 30, "overshoot": 5}},
        "higher_is_better": {"snr": True, "overshoot": False},
    }
    assert json.loads(export("--point", "1", **result)) == {"a": 1}
    with pytest.raises(SystemExit, match="Point 2 is no better than the starting point in snr or overshoot"):
        export("--point", "2", **result)
    assert json.loads(export("--point", "2", "--force", **result)) == {"a": 2}


def test_a_result_that_was_no_better_needs_a_flag(export, tmp_path):
    worse = {"improved": False, "verdict": "No better than the starting point."}
    with pytest.raises(SystemExit, match=r"No better than the starting point.*--force"):
        export("--out", "t.json", **worse)
    assert not (tmp_path / "t.json").exists()
    assert json.loads(export("--force", **worse)) == BEST
    (tmp_path / "search.json").write_text(json.dumps({"params": BEST}))
    with pytest.raises(SystemExit, match="--force"):
        main(["export", "best.yaml"])
    scores = {"default": {"loss": 2}, "tuned": {"loss": 1}, "single": {"loss": 3}}
    with pytest.raises(SystemExit, match="single setting is no better"):
        export("--single", table=TABLE, improved=True, scores=scores)
    main(["export", "best.yaml", "--out", "t.json"])
    assert [row["iso"] for row in json.loads((tmp_path / "t.json").read_text())] == [100, 1600]


def test_a_template_keeps_its_other_bytes(export, tmp_path):
    (tmp_path / "t.pp3").write_bytes(b"# \xb5m {other}\r\nAmount={strength}\r\nOn={sharpen} {demosaic}")
    export("--template", "t.pp3", "--out", "tuned.pp3")
    assert (tmp_path / "tuned.pp3").read_bytes() == b"# \xb5m {other}\r\nAmount=0.25\r\nOn=true malvar"


PI = """\ufeff{{\r
\t"version": 2.0, // "strength": 9 é\r
\t"algorithms": [\r
\t\t{{"rpi.sdn": {{"strength":{0}, "url": "a//b"}}}},\r
\t\t{{ "rpi.sharpen" : {{ "strength": {1},  "limit": 1.50, "enable": {2} }} }},\r
\t\t{{"rpi.ccm": {{"ccms": [{{"ct": 2850, "ccm": [1.0, 0.0]}}, {{"ct": 5000, "ccm": [1.0, {3}]}}]}}}}\r
\t]\r
}}"""
LIBCAMERA = """# SPDX-License-Identifier: CC0-1.0
%YAML 1.1
---
algorithms:
  - BlackLevelCorrection:
      R:   {0}     # register é
  - Filter: {{ Radius: {1}, mode: {2}, kind: {3} }}
  - Dpf:
      sigma: !!float {4}
      enable: {5}
      later: {6}
...
"""


def test_a_raspberry_pi_file_changes_only_in_its_values(update):
    best = {
        "rpi.sdn.strength": 0.5,
        "amount": 2,
        "limit": 1.5,
        "enable": True,
        "ccms[1].ccm[1]": -0.25,
        "x": 1,
    }
    places = {"amount": "$.algorithms.rpi.sharpen.strength", "x": None}
    assert update("imx.json", PI.format(0.75, 1.0, 0, 0.0), places, best=best) == PI.format(
        0.5, 2.0, 1, -0.25
    )


def test_a_libcamera_file_changes_only_in_its_values(update):
    best = {
        "R": 171,
        "radius": 4.0,
        "mode": "it's",
        "kind": "no",
        "sigma": 1e-05,
        "enable": True,
        "later": "a",
    }
    before = LIBCAMERA.format("0x0040", 2, "'fast'", "box", "1.0", "Off", "~")
    after = update("imx.yaml", before, best=best)
    assert after == LIBCAMERA.format("0x00AB", 4, "'it''s'", '"no"', "1.0e-05", "On", "a")
    assert yaml.safe_load(after)["algorithms"][1]["Filter"] == {"Radius": 4, "mode": "it's", "kind": "no"}


@pytest.mark.parametrize(
    "form",
    [
        "iso: [{0}, {1}]\nnr: [{2}, {3}]\ngamma: {4}\n",
        "gamma: {4}\nby:\n- {{iso: {0}, nr: {2}}}\n- {{iso: {1}, nr: {3}}}",
    ],
)
def test_a_gain_table_goes_into_lists(update, form):
    assert update("t.yaml", form.format(1, 2, 3.5, 4.5, 5), table=TABLE) == form.format(
        100, 1600, 0.5, 4.0, 2
    )


@pytest.mark.parametrize(
    ("text", "result", "cause"),
    [
        ("a: {nr: 1}\nb: {nr: 2}\n", {}, r"'nr' is ambiguous: \$.a.nr \(line 1\), \$.b.nr \(line 2\)"),
        ("nr: [1, 2]\n", {}, r"ambiguous: \$.nr\[0\]"),
        ("nr:\nother: 1\n", {}, "is empty"),
        ("nrr: 1\n", {}, "no value is at 'nr' .there is a key 'nrr'"),
        ("a: &base {nr: 1}\nb: *base\n", {}, r"would also change every \*base"),
        ("nr: 1\n", {"best": {"nr": 1, "NR": 2}}, "also the place of 'nr'"),
        ("nr: 1\n  x: [\n", {}, "line 2: not valid YAML"),
        ("iso: [1, 2, 3]\nnr: 1\ngamma: 1\n", {"table": TABLE}, "2 knots, but line 1 has room for 3"),
        ("iso: [1, 2]\nnr: 1\ngamma: 1\n", {"table": TABLE}, "2 knots, but line 2 has room for 1"),
    ],
)
def test_a_doubtful_update_changes_nothing(update, tmp_path, text, result, cause):
    with pytest.raises(SystemExit, match=cause):
        update("t.yaml", text, **{"best": {"nr": 7}} | result)
    assert (tmp_path / "t.yaml").read_text() == text


def test_an_update_keeps_links_and_permissions_and_can_go_to_a_copy(export, tmp_path):
    real = tmp_path / "real.json"
    real.write_text('{"nr": 1}')
    real.chmod(0o600)
    (tmp_path / "link.json").symlink_to(real)
    export("--into", "link.json", "--out", "copy.json", best={"nr": 2})
    assert (real.read_text(), (tmp_path / "copy.json").read_text()) == ('{"nr": 1}', '{"nr": 2}')
    export("--into", "link.json", best={"nr": 3})
    assert (real.read_text(), real.stat().st_mode & 0o777) == ('{"nr": 3}', 0o600)


@pytest.mark.parametrize(
    ("words", "result", "cause"),
    [
        (["--format", "jsno"], {}, "did you mean 'json'"),
        (["--template", "t.txt"], {}, "unknown placeholder 'strenght'; did you mean 'strength'"),
        (["--template", "t.txt", "--out", "t.txt"], {}, "overwrite the template"),
        (["--out", "tuned.pp3"], {}, "tuned.pp3: unknown format 'pp3'.*--template"),
        ([], {"version": 99}, "needs a newer isptune"),
        ([], {"best": {"a": {"b": 1}}}, "a: expected a number"),
    ],
)
def test_mistakes_get_one_line(export, tmp_path, words, result, cause):
    (tmp_path / "t.txt").write_text("{strenght} {radius}")
    with pytest.raises(SystemExit, match=cause):
        export(*words, **result)
