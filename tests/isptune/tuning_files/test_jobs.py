"""Jobs with `isp.config` and `isp.start`, and the jobs that `isptune draft` writes."""

import json
import re
import sys

import numpy as np
import pytest
import yaml

from isptune import IsptuneError
from isptune.cli import main
from isptune.config.base import parse
from isptune.isps.config_file import ConfigFile, write_tuned
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.isps.start import read_setting

SENSOR = """{
    "version": 2.0,
    "algorithms": [
        {"rpi.sdn": { }},
        {"rpi.sharpen": {"strength": 1.0, "limit": 20, "mode": "on"}},
        {"blc": {"r": 64, "b": 64, "g": 66}},
        {"rpi.ccm": {"ccms": [{"ct": 3000, "ccm": [1, 0, 0, 0, 1, 0, 0, 0, 1]}, {"ct": 5, "ccm": [2.0, 1]}]}},
        {"gamma": {"lut": [0, 300, 600, 1023]}}
    ]
}
"""
STRENGTH = {"rpi.sharpen.strength": {"range": [0, 2]}}


@pytest.fixture
def options(tmp_path):
    (tmp_path / "sensor.json").write_text(SENSOR)

    def make(parameters, **keys):
        isp = {"command": ["isp", "{config}", "{quality}"], "config": "sensor.json", "parameters": parameters}
        return parse(IspOptions, isp | keys, "isp", tmp_path)

    return make


def test_values_and_types_come_from_the_file(options):
    isp = options(
        STRENGTH
        | {"limit": {"range": [30, 50]}, "mode": {"choices": ["off", "fast"]}, "quality": 90}
        | {"black": {"range": [0, 99], "paths": ["blc.r", "blc.b"]}}
        | {
            "ccms[0].ccm": {"range": [-2, 3], "shape": "matrix"},
            "lut": {"range": [0, 1023], "shape": "rising"},
        }
    )
    space, config = build_space(isp), ConfigFile(isp)
    assert config.content(space.defaults).decode() == SENSOR
    assert "limit, 20, is outside the range [30, 50]" in space.notes[0] and "mode" in space.notes[1]
    params = space.sample(np.random.default_rng(0))
    blocks = json.loads(config.content(params))["algorithms"]
    assert blocks[2]["blc"] == {"r": params["black"], "b": params["black"], "g": 66}
    assert {type(value) for value in [blocks[1]["rpi.sharpen"]["limit"], *blocks[4]["gamma"]["lut"]]} == {int}
    assert (
        blocks[3]["rpi.ccm"]["ccms"][0]["ccm"]
        == params["ccms[0].ccm"]
        != np.rint(params["ccms[0].ccm"]).tolist()
    )


def test_a_missing_key_is_added(options):
    isp = options({"rpi.sdn.strength": {"range": [0, 1], "default": 0.75}})
    assert build_space(isp).notes == ["sensor.json has no rpi.sdn.strength, so the key is added."]
    assert ConfigFile(isp).content({"rpi.sdn.strength": 0.5}).decode() == SENSOR.replace(
        "{ }", '{"strength": 0.5 }'
    )


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"rpi.sharpen.gain": {}}, "no value is at 'rpi.sharpen.gain'.*give its `default`"),
        ({"rpi.sharpen.strenght": {"default": 1}}, "did you mean 'strength'"),
        ({"rpi.sharpn.strength": {"default": 1}}, "there is a key 'sharpen'"),
        ({"ccm": {}}, r"ambiguous: \$.algorithms\[3\].rpi.ccm.ccms\[0\].ccm \(line 7\)"),
        ({"rpi.sharpen": {}}, "holds keys, not a value"),
        ({"lut[4]": {}}, "line 8 has 4 entries"),
        ({"lut": {"shape": "matrix"}}, "line 8: `shape: matrix` needs 3x3"),
        ({"ccms[1].ccm": {"shape": "rising"}}, "line 7: it is not `rising`"),
        ({"limit": {"shape": "rising"}}, "line 5: .*are for arrays"),
        ({"lut": {"default": [1, 2]}}, "line 8 has 4 entries, but the starting value has 2"),
        ({"mode": {}}, "line 5: .*is not a number"),
        ({"black": {"paths": ["blc.r", "blc.g"]}}, "hold different values"),
        ({"lut": {}, "gamma.lut[1]": {}}, "also the place of 'lut'"),
    ],
)
def test_a_mistake_names_the_file_and_the_place(options, parameters, cause):
    with pytest.raises(IsptuneError, match=rf"sensor\.json: .*{cause}") as error:
        build_space(options({name: {"range": [0, 1023]} | spec for name, spec in parameters.items()}))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("start", ["first", "first/best.yaml", "first/tuned/sensor.json"])
def test_tuning_block_by_block_keeps_the_earlier_blocks(options, tmp_path, start):
    paths = {"amount": ["sharpen.strength"], "rpi.sdn.strength": ["rpi.sdn.strength"], "lut": ["lut"]}
    best = {"amount": 1.5, "rpi.sdn.strength": 0.25, "lut": [0, 350, 700, 1023]}
    first = options({name: {"paths": own} for name, own in paths.items()})
    (shipped,) = write_tuned(first, tmp_path / "first", best)
    (tmp_path / "first/best.yaml").write_text(yaml.safe_dump(best))
    rows = [{"name": name, "paths": own} for name, own in paths.items()]
    (tmp_path / "first/evaluation.json").write_text(json.dumps({"version": 1, "parameters": rows}))
    parameters = {"limit": {"range": [0, 99]}, "gamma.lut[1]": {"range": [0, 600]}}
    second = options(parameters, start=start)
    space = build_space(second)
    assert (space.tuned, space.defaults["gamma.lut[1]"]) == (list(parameters), 350)
    assert ConfigFile(second).content(space.defaults) == shipped.read_bytes()
    plain = options(parameters)
    setting, _ = read_setting(tmp_path / start, build_space(plain), plain)
    assert ConfigFile(plain).content(setting) == shipped.read_bytes()


def test_a_start_may_have_more_or_fewer_parameters(tmp_path):
    (tmp_path / "s.yaml").write_text("a: 7\nother: 1\nc: 3\n")
    parameters = {"a": {"range": [0, 1]}, "b": {"range": [0, 1], "default": 0.2}, "c": {"frozen": True}}
    space = build_space(IspOptions(parameters=parameters, start=tmp_path / "s.yaml"))
    assert space.defaults == {"a": 7, "b": 0.2, "c": 3}
    assert "no place for them: other" in space.notes[0] and "outside the range" in space.notes[1]
    with pytest.raises(IsptuneError, match="unknown parameter 'a'"):
        build_space(IspOptions(parameters={"z": {"range": [0, 1]}}, start=tmp_path / "s.yaml"))


def test_a_gain_table_leaves_a_file_for_each_knot_and_never_the_users_own(options, tmp_path):
    settings = [{"rpi.sharpen.strength": value} for value in (1.5, 0.5)]
    table = {"column": "iso", "knots": [100.0, 1600.0], "settings": settings}
    files = write_tuned(options(STRENGTH), tmp_path, settings[0], table)
    assert [file.parent.name for file in files] == ["iso-100", "iso-1600"]
    assert files[1].read_text() == SENSOR.replace("1.0", "0.5")
    with pytest.raises(IsptuneError, match="would overwrite"):
        write_tuned(options(STRENGTH, config=files[1]), tmp_path, settings[0])


REAL = {
    "rpi-vc4-imx219.json": (json.loads, "rpi.contrast.gamma_curve", "rpi.ccm.ccms[4].ccm"),
    "rpi-pisp-imx477.json": (json.loads, "rpi.contrast.gamma_curve", "rpi.denoise.normal.sdn.strength"),
    "rkisp1-ov5640.yaml": (lambda text: yaml.load(text, yaml.CSafeLoader), "Dpf.FilterStrength.r"),
    "infinite-isp.yml": (lambda text: yaml.load(text, yaml.CSafeLoader), "gamma_correction.gamma_lut_10"),
}


def leaves(tree, path=""):
    if isinstance(tree, dict | list):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, f"{path}.{key}")
    else:
        yield path, tree


@pytest.mark.parametrize("name", REAL)
def test_a_drafted_job_runs_on_a_real_file(shared, toy, name):
    read, *expected = REAL[name]
    original = shared / "tuning-files" / name
    (toy.folder / "charts").mkdir()
    main(
        [
            "draft",
            str(original),
            "--out",
            str(toy.folder / "draft.yaml"),
            "--data",
            str(toy.folder / "charts"),
        ]
    )
    text = (toy.folder / "draft.yaml").read_text()
    isp = yaml.safe_load(text)["isp"]
    assert set(expected) <= isp["parameters"].keys()
    assert not re.search(r"(?m)^ {4}(# )?[^#]*(version|width|bit_depth|debug)[^#]*: {", text)
    everything = yaml.safe_load(re.sub(r"(?m)^(    )# |^(  )# (?=constraints)", r"\1\2", text))["isp"]
    assert len(build_space(parse(IspOptions, everything, "isp")).tuned) == len(everything["parameters"])

    # The ISP keeps each file that it gets, and is right once that differs from the user's.
    script = 'cp "$1" "seen-$(ls | wc -l)"; cp -n "$1" first; cp "$2" "$3"; '
    script += 'cmp -s "$1" first || cp target0.npy "$3"'
    (toy.folder / "pairs.csv").write_text("input,target\nin0.npy,target0.npy")
    command = ["sh", "-c", script, "isp", "{config}", "{input}", "{output}"]
    keys = {"input_format": "npy", "output_format": "npy", "whole_frames": True, "noisy": False}
    toy.tune(isp | keys | {"command": command}, budget=4)
    seen = sorted(toy.folder.glob("seen-*"), key=lambda file: int(file.name[5:]))
    start = (
        ConfigFile(options := parse(IspOptions, isp, "isp")).content(build_space(options).defaults).decode()
    )
    assert seen[0].read_bytes().decode() == start and len(start) - len(original.read_bytes()) in (0, 34)
    before = dict(leaves(read(start)))
    for file in (*seen[-2:], toy.out / "tuned" / name):
        after = dict(leaves(read(file.read_text())))
        retyped = {path[1:] for path in before if type(before[path]) is not type(after[path])}
        assert list(before) == list(after) and all(isp["parameters"][p]["type"] == "float" for p in retyped)
        assert len({re.sub(r"-?\d[\d.e+-]*", "0", own.read_text()) for own in (file, seen[0])}) == 1
        keys = [re.sub(r"\[(\d+)\]", r".\1", key) for key in isp["parameters"]]
        assert all(
            any(f".{key}." in f"{path}." for key in keys) for path in before if before[path] != after[path]
        )
    assert (toy.out / "tuned" / name).read_bytes() != original.read_bytes()


CURVE_ISP = """
import json, sys
import numpy as np
curve = json.load(open(sys.argv[1]))["gamma"]["curve"]
np.save(sys.argv[3], np.interp(np.load(sys.argv[2]) * 255, curve[::2], curve[1::2]).astype("f") / 255)
"""


def test_a_gain_table_of_curves_keeps_their_x_values(toy):
    (toy.folder / "isp.py").write_text(CURVE_ISP)
    (toy.folder / "a.json").write_text('{"gamma": {"curve": [0, 0, 150, 150, 255, 255]}}')
    rows = [
        f"in{n}.npy,target{n}.npy,{iso},{'test' if n > 1 else 'train'}"
        for n, iso in enumerate([100, 900, 300])
    ]
    (toy.folder / "pairs.csv").write_text("\n".join(["input,target,iso,split", *rows]))
    isp = {
        "command": [sys.executable, "isp.py", "{config}", "{input}", "{output}"],
        "config": "a.json",
        "parameters": {"curve": {"range": [0, 255], "shape": "rising", "pairs": True}},
    }
    isp |= {"input_format": "npy", "output_format": "npy", "whole_frames": True, "noisy": False}
    assert toy.tune(isp, budget=10, table={"knots": [100, 900], "single": 7})["improved"]
    for iso in (100, 900):
        curve = json.loads((toy.out / f"tuned/iso-{iso}/a.json").read_text())["gamma"]["curve"]
        assert curve[::2] == [0, 150, 255] and type(curve[3]) is int and curve[3] > 160


def test_a_draft_replaces_no_file(tmp_path):
    (tmp_path / "photos").mkdir()
    words = ["draft", "rawtherapee", "--out", str(tmp_path / "job.yaml"), "--data", str(tmp_path / "photos")]
    main(words)
    job = yaml.safe_load((tmp_path / "job.yaml").read_text())
    assert job["data"]["camera_jpeg"]["folder"] == "photos"
    assert not build_space(parse(IspOptions, job["isp"], "isp", tmp_path)).notes
    (tmp_path / "rawtherapee.pp3").write_text("mine")
    with pytest.raises(SystemExit, match=r"rawtherapee\.pp3: already exists"):
        main(words)
