"""The closed loop on small ISPs with planted settings."""

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from isptune.capture import Capture, Sample
from isptune.objectives import METRICS
from isptune.objectives.base import Metric
from isptune.objectives.objective import Objective
from isptune.proxies.kernel.proxy import CAPACITY
from isptune.space import Space
from isptune.tuner.optimizer import Optimizer

from .toys import GRAIN, PHOTO, PLANTED, TONE, tone


def objective_for(target, weights=None, limits=None):
    return Objective(weights or {"mse": 1}, [Sample(Capture(PHOTO), target)], limits=limits)


def run(space, render, objective, budget, workers=1, **options):
    """The optimiser, and each trial's setting and outcome. `render` returns None for a failure."""
    optimizer = Optimizer(space, **options)
    trials, flying = [], []
    while len(trials) < budget:
        while len(flying) < workers and (params := optimizer.ask(flying, budget)):
            flying.append(params)
        if not flying:
            break
        image = render(params := flying.pop(0))
        trials.append((params, None if image is None else objective([image])))
        optimizer.tell(*trials[-1])
    return optimizer, trials


def recover(space, render, planted, budget, **options):
    optimizer, trials = run(space, render, objective_for(render(planted)), budget, **options)
    return trials[optimizer.best][0], [params for params, _ in trials]


def repeats(settings):
    return len(settings) - len({tuple(params.values()) for params in settings})


@pytest.mark.parametrize("weights", [{"mse": 1}, {"psnr": 1}, {"l1": 1}, {"ssim": 1, "delta_e": 0.1}])
def test_a_planted_setting_is_recovered(weights):
    optimizer, trials = run(Space(TONE), tone, objective_for(tone(PLANTED), weights), 40)
    assert trials[optimizer.best][0] == pytest.approx(PLANTED, abs=0.02)


def test_a_metric_with_only_a_score_is_optimised(monkeypatch):
    class Exposure(Metric):
        needs_target = False

        def scores(self, images):
            return np.array([abs(np.median(image) - 0.2) + abs(image.std() - 0.1) for image in images])

    monkeypatch.setattr("isptune.objectives.base.Exposure", Exposure, raising=False)
    monkeypatch.setitem(METRICS, "exposure", "isptune.objectives.base:Exposure")
    optimizer, trials = run(Space(TONE), tone, objective_for(None, {"exposure": 1}), 50)
    assert trials[optimizer.best][1].loss < trials[0][1].loss / 20


def test_defaults_come_first_then_hints_and_one_setting_is_repeated_to_measure_noise():
    space = Space(TONE)
    hint = space.defaults | {"lift": 3}
    _, settings = recover(space, tone, PLANTED, 45, hints=[space.defaults, hint])
    assert settings[:2] == [space.defaults, hint]
    assert repeats(settings) == 1
    assert repeats(recover(space, tone, PLANTED, 15, noisy=False)[1]) == 0


def test_replaying_the_trials_resumes_exactly_with_any_number_of_threads():
    space = Space(TONE | {f"idle_{k}": {"range": [0, 1]} for k in range(30)})
    with threadpool_limits(1):
        _, trials = run(space, tone, objective_for(tone(PLANTED) ** 2), 24, seed=3)
    resumed = Optimizer(space, seed=3)
    with threadpool_limits(2):
        for trial in trials[:-1]:
            resumed.tell(*trial)
        resumed.influence()
        assert resumed.ask([], 24) == resumed.ask([], 24) == trials[-1][0]


def test_settings_in_flight_are_distinct_and_useful():
    best, settings = recover(Space(TONE), tone, PLANTED, 60, workers=6, noisy=False)
    assert repeats(settings) == 0
    assert best == pytest.approx(PLANTED, abs=0.03)


@pytest.mark.parametrize(("size", "budget", "seeds"), [(150, 45, 6), (600, 60, 2)])
def test_the_few_parameters_that_matter_are_found_among_many(size, budget, seeds):
    """Every run finds their values. About one in four is still unsure which of the others do nothing."""
    idle = {f"idle_{k}": {"range": [0, 1]} for k in range(size - 4)}

    def told_apart(seed):
        objective = objective_for(tone(PLANTED) + GRAIN)
        optimizer, trials = run(Space(idle | TONE), tone, objective, budget, seed=seed)
        (params, outcome), influence = trials[optimizer.best], optimizer.influence()
        assert outcome.loss < 1.02 * GRAIN.var()
        return (
            {params[name] for name in idle} == {0.5}
            and max(influence[name] for name in idle) < min(influence[name] for name in TONE)
            and len(set(optimizer.idle()) & set(idle)) > 0.8 * len(idle)
            and not {*optimizer.idle(), *optimizer.unexplored()} & set(TONE)
        )

    assert sum(map(told_apart, range(seeds))) >= seeds / 2


def test_influence_survives_an_exact_recovery():
    idle = {f"idle_{k}": {"range": [0, 1]} for k in range(3)}
    optimizer, _ = run(Space(idle | TONE), tone, objective_for(tone(PLANTED)), 40)
    assert set() < set(optimizer.idle()) <= set(idle)
    assert sum(optimizer.influence()[name] for name in idle) < 0.02


KINDS = [
    {"range": [0, 3], "default": 0},
    {"range": [0.01, 100], "log": True},
    {"range": [1, 8], "type": "int", "log": True},
    {"range": [0, 65535], "type": "int"},
    {"range": [-1, 1], "step": 0.3},
    {"choices": [1, 2, 4, 8]},
    {"choices": [3, 1, 2]},
    {"choices": list(range(40))},
    {"choices": [True, False]},
    2,
]


@pytest.mark.parametrize("seed", range(12))
def test_any_space_gets_only_valid_and_new_settings(seed):
    rng = np.random.default_rng(seed)
    parameters = {f"p{k}": KINDS[kind] for k, kind in enumerate(rng.integers(0, len(KINDS), 2 + seed % 4))}
    parameters["mode"] = {"choices": ["a", "b", "c"]}
    parameters["child"] = {"range": [0, 1], "when": {"mode": "b"}}
    start = Space(parameters).defaults
    space = Space(parameters, [f"p0 + p1 <= {start['p0'] + start['p1'] + 1}"] * (seed % 3 > 0))
    patterns = rng.normal(0, 0.1, (len(space.free), *PHOTO.shape)).astype(np.float32)

    def render(params):
        if params != start and rng.random() < 0.1:
            return None
        return PHOTO + np.tensordot(np.sin(2 * space.encode(params)), patterns, 1).astype(np.float32)

    objective = objective_for(PHOTO + patterns.sum(axis=0) / 2)
    optimizer, trials = run(space, render, objective, 24, workers=1 + seed % 2, noisy=False)
    assert all(space.check(params, "trial") == params for params, _ in trials)
    assert (len(trials), repeats([params for params, _ in trials])) == (24, 0)
    assert trials[optimizer.best][1].loss < trials[0][1].loss


def test_a_choice_is_found_that_pays_only_once_its_own_parameter_follows():
    filters = {"none": None, "box": (5, 5), "rows": (7, 1), "columns": (1, 7)}
    parameters = {
        "filter": {"choices": list(filters)},
        "amount": {"range": [-1, 1], "default": -0.5, "when": {"filter": ["box", "rows", "columns"]}},
    }

    def render(params):
        size = filters[params["filter"]]
        return tone(params, PHOTO + params["amount"] * (cv2.blur(PHOTO, size) - PHOTO) if size else PHOTO)

    planted = PLANTED | {"filter": "rows", "amount": 0.8}
    best, settings = recover(Space(TONE | parameters), render, planted, 70)
    assert best == pytest.approx(planted, abs=0.03)
    assert all(params["amount"] == -0.5 for params in settings if params["filter"] == "none")


@pytest.mark.parametrize("step", [None, 1 / 64, 0.25])
def test_the_optimum_on_a_constraint_is_the_least_squares_one(step):
    register = {"range": [-1, 1.5], "step": step}
    parameters = {name: register | {"default": x} for name, x in zip("rgb", (0, 1, 0), strict=True)}
    space = Space(parameters, ["r + g + b == 1", "r <= g"])
    target = PHOTO @ np.float32([1.2, 0.1, -0.2])

    def render(params):
        return PHOTO @ np.float32([params[name] for name in "rgb"])

    optimizer, trials = run(space, render, objective_for(target), 30)
    assert all(rule.holds(params) for rule in space.constraints for params, _ in trials)
    grid = np.arange(-1, 1.5, step or 1 / 64)
    valid = [
        {"r": r, "g": g, "b": 1 - r - g} for r in grid for g in grid if r <= g and -1 <= 1 - r - g <= 1.5
    ]
    assert trials[optimizer.best][1].loss <= 1.005 * min(np.square(render(p) - target).mean() for p in valid)


def test_a_finite_space_is_used_up_without_repeats():
    parameters = {
        name: {"range": [0, 4], "type": "int", "default": x} for name, x in (("low", 0), ("high", 4))
    }
    space = Space(parameters | {"flip": {"choices": [False, True]}}, ["low < high"])

    def render(params):
        return np.clip(PHOTO, params["low"] / 8, params["high"] / 4)[:: -1 if params["flip"] else 1]

    _, settings = recover(space, render, {"low": 1, "high": 3, "flip": True}, 100, noisy=False)
    assert (len(settings), repeats(settings)) == (20, 0)


def test_a_failing_region_is_avoided_and_its_edge_is_reached():
    def render(params):
        return None if params["gamma"] > 1.25 or params["lift"] < -3 else tone(params)

    objective = objective_for(tone(PLANTED))
    optimizer, trials = run(Space(TONE), render, objective, 60)
    assert sum(outcome is None for _, outcome in trials) < 27
    assert 1.17 < trials[optimizer.best][0]["gamma"] <= 1.25


def test_an_isp_that_works_only_at_its_defaults_gets_new_settings():
    space = Space(TONE)
    optimizer, trials = run(
        space, lambda p: PHOTO if p == space.defaults else None, objective_for(PHOTO / 2), 30
    )
    assert optimizer.best == 0
    assert repeats([params for params, _ in trials]) == 1


@pytest.mark.parametrize("target", [PHOTO, PHOTO / 2])
def test_an_isp_that_ignores_its_parameters_breaks_nothing(target):
    optimizer, trials = run(Space(TONE), lambda params: PHOTO, objective_for(target), 25, noisy=False)
    assert (optimizer.best, len(trials)) == (0, 25)
    assert optimizer.idle() == list(TONE)


def test_fresh_noise_is_not_blended_away():
    rng = np.random.default_rng(0)
    flat = cv2.GaussianBlur(PHOTO, (0, 0), 2)

    def render(params):
        return tone(params, flat + rng.normal(0, 0.06, flat.shape).astype(np.float32))

    def expected(params):
        return np.mean([objective([render(params)]).loss for _ in range(30)])

    objective = objective_for(tone(PLANTED | {"blur": 0}, flat))
    optimizer, trials = run(Space(TONE), render, objective, 60)
    best = trials[optimizer.best][0]
    assert expected(best) < 1.05 * expected(PLANTED | {"blur": 1})
    assert optimizer.predict(best) == pytest.approx(expected(best), rel=0.1)


def test_a_limit_steers_the_search_to_its_edge():
    target = tone(PLANTED) + np.float32(0.3) * (PHOTO[..., :1] > 0.7)
    free, trials = run(Space(TONE), tone, objective_for(target, limits={"l1": {"max": 1}}), 30)
    closest, trials_l1 = run(Space(TONE), tone, objective_for(target, {"l1": 1}, {"mse": {"max": 1}}), 30)
    ends = trials[free.best][1].scores, trials_l1[closest.best][1].scores
    bound = (ends[0]["l1"] + ends[1]["l1"]) / 2
    optimizer, trials = run(Space(TONE), tone, objective_for(target, limits={"l1": {"max": bound}}), 50)
    scores = trials[optimizer.best][1].scores
    assert 0.97 * bound < scores["l1"] <= bound < ends[0]["l1"]
    assert scores["mse"] < (ends[0]["mse"] + ends[1]["mse"]) / 2


def test_the_proxy_keeps_its_promises_after_forgetting_trials():
    space, objective = Space(TONE), objective_for(tone(PLANTED) ** 2)
    optimizer, rng = Optimizer(space), np.random.default_rng(0)
    assert optimizer.predict(space.defaults) is None
    settings = [space.sample(rng) for _ in range(CAPACITY + 20)]
    losses = []
    for params in settings:
        losses.append((outcome := objective([tone(params)])).loss)
        optimizer.tell(params, outcome)
    assert optimizer.best == np.argmin(losses)
    assert optimizer.predict(settings[optimizer.best]) == pytest.approx(min(losses), rel=0.02)
    unseen = [space.sample(rng) for _ in range(20)]
    ratios = [optimizer.predict(params) / objective([tone(params)]).loss for params in unseen]
    assert np.median(np.abs(np.log(ratios))) < 0.03
