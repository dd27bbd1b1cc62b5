import numpy as np
import pytest

from isptune import IsptuneError
from isptune.config.yamlfile import read_yaml
from isptune.job.tuning import read_job

COMMAND = {"command": ["isp", "{input}", "{output}", "{params}"]}
KNOTS = {"knots": [100, 1600]}


def gain(spec, lift=0, **keys):
    return {"python": "toy:render", "parameters": {"gain": spec, "lift": lift}, **keys}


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
        ({"python": "toy:render", "builtin": "raw"}, {}, "isp: give only one of builtin and python"),
        ({"python": "toy"}, {}, "write module:function"),
        ({"python": "toy:render", "apply": ["set"]}, {}, "`apply` needs a `command`"),
        (COMMAND | {"set": {"a": 1}}, {}, "`set` needs a `config`"),
        (COMMAND | {"rigs": ["a", "a"]}, {}, "a rig is named twice"),
        (COMMAND | {"rigs": ["a"], "workers": 2}, {}, "leave out `workers`"),
        (COMMAND | {"output": {"matrix": "bt709"}}, {}, "output.matrix: it has no meaning"),
        ({"builtin": "raw", "parameters": {"gama": 200}}, {}, "did you mean 'gamma'?"),
        ({"builtin": "raw", "parameters": {"gamma": 0}}, {}, "gamma: 0 is outside the range"),
        (gain({}), {}, "isp.parameters.gain: give a range, choices, or a value"),
        (gain({"range": [0, 1], "choices": [1, 2]}), {}, "not both"),
        (gain({"choices": [1, 1]}), {}, "hold a value twice"),
        (gain({"range": [0.5, 2], "type": "int"}), {}, "must be whole numbers"),
        (gain({"range": [0, 2], "paths": ["a"]}), {}, "`paths` needs `isp.config`"),
        (gain({"range": [0, 2]}, constraints=["gain + 1"]), {}, "expected a comparison"),
        (gain({"range": [0, 2]}, constraints=["1 < 2"]), {}, "it names no parameter"),
        (gain({"choices": ["a", "b"]}, constraints=["gain < 2"]), {}, "gain is not a number"),
        (
            gain({"choices": [0, 1], "when": {"lift": 1}}, {"choices": [0, 1], "when": {"gain": 1}}),
            {},
            "`when` runs in a circle",
        ),
        (None, {"Budget": 3}, "a key appears twice"),
        (None, {"budget": 0}, "valid only with `method: unet`"),
        (None, {"method": "unet", "renders": 0}, "needs renders to train on"),
        (None, {"method": "least_squares", "limits": {"psnr": {"min": 3}}}, "no `limits`"),
        (None, {"table": {"knots": [100, 100]}}, "table.knots: a knot is listed twice"),
        (None, {"table": {"knots": [0, 100]}}, "needs `interpolation: linear`"),
        (None, {"table": KNOTS}, "table.column: in0 has no positive 'iso'"),
        (None, {"table": KNOTS | {"shared": ["gain", "lift"]}}, "every parameter is shared"),
        (None, {"table": KNOTS, "budget": 1}, "budget: a table needs more"),
        (None, {"table": KNOTS, "tradeoff": ["psnr", "ssim"]}, "in place of a table"),
        (None, {"tradeoff": ["psnr", "psnr"]}, "name two different metrics"),
        (None, {"limits": {"psnr": {}}}, "give `min`, `max` or both"),
        (None, {"limits": {"psnr": {"min": 4, "max": 3}}}, "`min` is above `max`"),
        (None, {"objective": {"mse": 0}}, "a weight above 0"),
        (None, {"data": {"manifest": "pairs.csv", "samples": "raw"}}, "name exactly one dataset"),
        (None, {"data": {"mot": "."}}, "holds no gt/gt.txt"),
        (None, {"data": {"yolo": "."}}, "name the file in `names`"),
        (None, {"data": {"coco": "pairs.csv"}}, "pairs.csv: not a JSON file"),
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
