import numpy as np
import pytest

from isptune import IsptuneError
from isptune.config.yamlfile import read_yaml
from isptune.job.tuning import read_job


@pytest.mark.parametrize(
    ("isp", "keys", "message"),
    [
        (None, {"budjet": 3}, "job.yaml: unknown key 'budjet'; did you mean 'budget'?"),
        (None, {"budget": "many"}, "job.yaml: budget: input should be a valid integer"),
        (None, {"objective": "msee"}, "did you mean 'mse'?"),
        (None, {"data": {"sidd": "nowhere"}}, "job.yaml: data.sidd.folder: no such folder"),
        (None, {"data": {"manifets": "pairs.csv"}}, "did you mean 'manifest'?"),
        ({"builtin": "rwa"}, {}, "isp.builtin: unknown ISP 'rwa'; did you mean 'raw'?"),
        ({"python": "tyo:render"}, {}, "there is no module 'tyo'"),
        (
            {"python": "toy:render", "parameters": {"gain": {"range": [2, 1]}}},
            {},
            "isp.parameters.gain: range",
        ),
        ({"command": "isp {input}"}, {}, "list of words"),
        ({"command": ["isp", "{input}", "{params}"]}, {}, "no {output}"),
        ({"command": ["isp", "{output}", "{gian}"]}, {}, "did you mean 'gain'?"),
        ({"command": ["isp", "{output}", "{gain}"]}, {}, "lift: it never reaches the ISP"),
        ({"command": ["no-such-isp", "{input}", "{output}", "{params}"]}, {}, "cannot run 'no-such-isp'"),
        ({}, {}, "give `builtin`, `python` or `command`"),
    ],
)
def test_a_bad_job_gives_one_line(toy, isp, keys, message):
    error = toy.error(isp, **keys)
    assert message in error
    assert "\n" not in error


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "target3.npy"),
        (lambda path: path.write_text("not an image"), "target3.npy"),
        (lambda path: np.save(path, np.load(path)[:20]), "the input is 32x32 and the target 32x20"),
    ],
)
def test_a_bad_held_out_image_is_found_before_any_trial(toy, damage, message):
    damage(toy.folder / "target3.npy")
    error = toy.error()
    assert message in error
    assert "\n" not in error
    assert not toy.calls()


def test_a_job_as_an_editor_saves_it(toy):
    text = "Data:\n  Manifest: pairs.csv\n\nISP:\n  Command: [isp, {input}, {output}, {params}, 3]\n"
    text += "  Input-Format: .TIFF\n  parameters: {Gain: {Range: [1e-1, 2], Type: Float}}\nObjective: MSE\n"
    (toy.folder / "job.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    job = read_job(toy.folder / "job.yaml")
    assert job.isp.command == ["isp", "{input}", "{output}", "{params}", "3"]
    assert (job.isp.input_format, job.objective, list(job.isp.parameters)) == ("tif", {"mse": 1}, ["Gain"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n\tb: 1", "line 2: YAML takes spaces"),
        ("a: 1\na: 2", "line 2: found duplicate key"),
        ("[" * 5000, "nested deeper"),
        ("#" * 2_000_000, "larger than the limit"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
            "more than",
        ),
    ],
    ids=["tab", "duplicate", "deep", "large", "aliases"],
)
def test_bad_yaml_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(IsptuneError, match=message):
        read_yaml(tmp_path / "job.yaml")
