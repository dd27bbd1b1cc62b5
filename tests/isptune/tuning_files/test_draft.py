"""What a draft switches on, in vendors' layouts. The names and numbers are invented, except in real files."""

import json
import re

import numpy as np
import pytest
import yaml

from isptune.cli import main
from isptune.config.base import parse
from isptune.isps.options import IspOptions
from isptune.isps.parameters import build_space
from isptune.tuning_files.document import read_document

MATRIX = [1.6, -0.4, -0.2, -0.3, 1.5, -0.2, -0.1, -0.5, 1.6]
ISO = [100, 200, 400, 800]


def listed(values):
    return ", ".join(map(str, values))


@pytest.fixture
def drafted(tmp_path):
    """The job's text and its space."""

    def draft(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        main(["draft", str(tmp_path / name), "--out", str(tmp_path / "job.yaml"), "--data", str(tmp_path)])
        text = (tmp_path / "job.yaml").read_text()
        return text, build_space(parse(IspOptions, yaml.safe_load(text)["isp"], "isp", tmp_path))

    return draft


@pytest.mark.parametrize(
    ("name", "content", "on"),
    [
        (
            "a.json",
            {"sharpen": [{"gain": g, "p": {"amount": 2 / g}} for g in (1, 8)]},
            ["sharpen[0].p.amount"],
        ),
        ("a.json", {"nr": [{"iso": iso, "gain": iso / 90} for iso in ISO]}, ["nr[0].gain"]),
        ("a.json", {"nr": [{"trigger": iso, "sigma": 2.5} for iso in ISO]}, ["nr[0].sigma"]),
        (
            "a.json",
            {"ynr": {"ISO": ISO, "ISO_len": 4, "strength": [0.1, 0.2, 0.4, 0.8]}},
            ["ynr.strength[0]"],
        ),
        (
            "a.json",
            {"ccm": [{"name": n, "m": MATRIX} for n in ("A_100", "TL84_100", "D50_100")]},
            ["ccm[2].m"],
        ),
        ("a.json", {"ccm": {"A": MATRIX, "D65": MATRIX, "CWF": MATRIX}}, ["ccm.D65"]),
        ("a.json", {"ccm": [{"m": MATRIX, "colorTemp": k} for k in (7500, 5100, 2800)]}, ["ccm[1].m"]),
        ("a.json", {"nr": {"video": {"level": 9}, "still": {"level": 5}}}, ["nr.still.level"]),
        ("a.json", {"nr": {"hi_en": 0, "hi_level": 9, "lo_level": 9, "mode": 2}}, ["nr.lo_level"]),
        (
            "a.json",
            {"nr": {"bypass": 1, "level": 9}, "usm": {"amount": 9, "kernel": [1, 2, 1]}},
            ["usm.amount"],
        ),
        ("a.json", [{"name": "fps", "value": 30}, {"name": "sharpness", "value": 8}], ["[1].value"]),
        ("a.json", {"tnr": {"strength": 9}, "sdn": {"strength_no_tdn": 0.5}}, ["sdn.strength_no_tdn"]),
        ("a.json", {"aCcm": [{"name": n, "sat": 90} for n in ("A", "D50")]}, ["aCcm[1].sat"]),
        ("a.json", {"k": 0.5, "awb": {"speed": 0.5}}, ["k"]),
        ("a.yaml", "ccm: [[256, 0, 0, 0], [0, 256, 0, 0], [0, 0, 256, 0]]", ["ccm[0:3][0:3]"]),
        (
            "a.isp",
            "".join(f"colorCorrection.m[{n}] = {{{listed(MATRIX[n::3])}}};\n" for n in range(3))
            + "usm.k = 0.5;",
            [*(f"colorCorrection.m[0:3][{n}]" for n in range(3)), "usm.k"],
        ),
        (
            "a.xml",
            '<f><header><fps type="double">[29.97]</fps></header><BLS><blsData>[60 60 60 60]</blsData></BLS>'
            f"<CC><wb>[0.95 1 1 2.4]</wb><ccMatrix>[{listed(MATRIX)}]</ccMatrix></CC></f>",
            ["CC.ccMatrix"],
        ),
        ("a.pp3", "[Exposure]\nCurve=1;0;0;0.25;0.32;0.6;0.7;1;1;\n", ["Exposure.Curve"]),
    ],
)
def test_only_what_shapes_the_picture_is_on(drafted, name, content, on):
    assert drafted(name, content)[1].tuned == on


def test_a_range_suits_the_keys_other_values(drafted):
    rows = [{"iso": 100, "blend_ratio": 1, "limit": 128}, {"iso": 800, "blend_ratio": 0.6, "limit": 20}]
    ratio, limit = drafted("a.json", {"sharpen": rows})[1].parameters.values()
    assert (ratio.type, ratio.range) == ("float", (0, 1)) and limit.range[0] <= 20 and limit.range[1] == 255


@pytest.mark.parametrize("curve", [[0, 300, 600, 800, 1000], [[0, 0], [0.3, 0.5], [1, 0.9]]])
def test_a_tone_curve_keeps_its_ends(drafted, curve):
    space = drafted("a.json", {"tone map": [{"lut": curve}, {"lut": curve}]})[1]
    (moved,) = map(np.ravel, space.sample(np.random.default_rng(0)).values())
    own = np.ravel(curve)
    assert (moved[0], moved[-1]) == (own[0], own[-1]) and (moved != own).any()


NEVER = r"(?i)\b(ct|iso|gain|luma|color_temp|version)$|_len$|a[wg][bc]|ae_|black|blc|noise\.|wb|rgb2y|_size"
TOPICS = {
    "colour": "(?i)ccm|corrected_",
    "tone": "(?i)gamma",
    "denoising": "nr_|dn|noise_red",
    "sharp": "sharp",
}


@pytest.mark.parametrize(
    "name", ["espressif-sc2336.json", "infinite-isp.yml", "rkaiq-sc3336.json", "rpi-vc4-imx519.json"]
)
def test_a_real_file_has_each_topic_on_and_every_key_named(shared, drafted, name):
    text, space = drafted(name, (shared / "tuning-files" / name).read_text())
    assert not [path for path in space.tuned if re.search(NEVER, path)]
    assert all(any(re.search(topic, path) for path in space.tuned) for topic in TOPICS.values())
    assert "objective" not in yaml.safe_load(text) and "limits" in yaml.safe_load(text)
    for field in read_document(shared / "tuning-files" / name).syntax.fields:
        assert [key for key in field.address if isinstance(key, str)][-1] in text


def test_libcameras_registers_keep_their_limits(shared, drafted):
    space = drafted("a.yaml", (shared / "tuning-files" / "rkisp1-ov8858.yaml").read_text())[1]
    assert {parameter.range for parameter in space.parameters.values()} == {(1024, 4095)}
