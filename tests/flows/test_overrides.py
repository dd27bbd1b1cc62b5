import pytest
from isptune.flows.workspace.overrides import check_names, combine, overridden
from ruamel.yaml import YAML

from isptune.errors import IsptuneError

PARAMS = """
experiments:
  a: &both
    Data: {samples: raw, test-crops: 4}
    budget: 100
  b: *both
models:
  m: {seed: 0}
"""


@pytest.fixture
def params():
    return YAML(typ="safe").load(PARAMS)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 50 ", 50),
        ("1e-3", 0.001),
        ("-2", -2),
        ("true", True),
        ("null", None),
        ("bm3d-cascade", "bm3d-cascade"),
        ("data/pairs.csv", "data/pairs.csv"),
        ("[0, 1.5]", [0, 1.5]),
        ("{lpips: 1, l1: 2}", {"lpips": 1, "l1": 2}),
    ],
)
def test_values_are_typed(text, value):
    assert combine([("key", text)]) == {"key": value}


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("objective", "mse; touch made"),
        ("objective", "$(touch made)"),
        ("objective", "${models}"),
        ("objective", "--help"),
        ("objective", "[mse, '-o']"),
        ("objective", "{'a b': 1}"),
        ("objective", '"mse\\n"'),
        ("objective", "!!python/name:os.getcwd"),
        ("objective", "&a [*a]"),
        ("objective", "[" * 200),
        ("objective", "2020-01-01"),
        ("objective", ""),
        ("objective", "x" * 600),
        ("data.manifest", "/elsewhere/pairs.csv"),
        ("data.manifest", "data/../../pairs.csv"),
        ("isp.command", "[touch, made]"),
        ("ISP.Apply", "[touch, made]"),
        ("isp", "{command: [touch, made]}"),
        ("isp.config", "other.json"),
        ("isp.rigs", "[other]"),
        ("data..crop", "8"),
        ("", "8"),
    ],
)
def test_text_that_could_act_is_refused(key, text):
    with pytest.raises(IsptuneError, match=r"^override [^\n]*$"):
        combine([(key, text)])


def test_a_key_is_given_once():
    with pytest.raises(IsptuneError, match="twice"):
        combine([("data.test_crops", "1"), ("Data.test-crops", "2")])


def test_only_the_named_entry_changes_even_if_it_shares_an_anchor(params):
    changed = overridden(params, ["a"], {"data.test_crops": 9, "unet.epochs": 2})
    wanted = {"Data": {"samples": "raw", "test-crops": 9}, "budget": 100, "unet": {"epochs": 2}}
    assert changed["experiments"]["a"] == wanted
    assert params == YAML(typ="safe").load(PARAMS)
    assert changed["experiments"]["b"] == params["experiments"]["b"]


def test_without_names_every_experiment_changes_and_no_model(params):
    changed = overridden(params, [], {"budget": 5})
    assert [entry["budget"] for entry in changed["experiments"].values()] == [5, 5]
    assert changed["models"] == params["models"]
    assert overridden(params, ["m"], {"seed": 3})["models"] == {"m": {"seed": 3}}


def test_mistakes_are_named(params):
    with pytest.raises(IsptuneError, match=r"experiments\.a\.Data\.samples is 'raw', which has no key 'iso'"):
        overridden(params, ["a"], {"data.samples.iso": 800})
    with pytest.raises(IsptuneError, match="unknown experiment 'c'"):
        check_names(params, ["c"])
