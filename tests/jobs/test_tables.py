"""Gain tables, trade-offs and landscapes."""

import csv
from itertools import product

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("interpolation", "shares"), [("log", [0, 1 / 4, 3 / 4, 1]), ("linear", [0, 1 / 15, 7 / 15, 1])]
)
def test_a_table_blends_by_stops_or_by_the_key_itself(toy, interpolation, shares):
    rows = ["input,target,scene,split,iso"]
    for iso, planted in (100, 0.8), (1600, 1.6):
        np.save(toy.folder / f"{iso}.npy", planted * np.load(toy.folder / "in0.npy"))
        rows.append(f"in0.npy,{iso}.npy,s0,train,{iso}")
    for iso in (50, 200, 800, 6400):
        np.save(toy.folder / f"at{iso}.npy", np.load(toy.folder / "in2.npy") + iso / 1e5)
        rows.append(f"at{iso}.npy,target2.npy,s2,test,{iso}")
    (toy.folder / "pairs.csv").write_text("\n".join(rows))
    toy.parameters = toy.parameters | {"lift": 0}
    toy.tune(budget=10, table={"knots": [100, 1600], "interpolation": interpolation})
    with (toy.out / "details" / "table.csv").open() as file:
        low, high = (float(row["gain"]) for row in csv.DictReader(file))
    assert high > low + 0.5
    for share in shares:
        assert pytest.approx(low + share * (high - low)) in [params["gain"] for params in toy.calls()]


def test_a_table_recovers_a_planted_curve_also_between_its_knots(toy):
    rows = ["input,target,scene,split,iso"]
    for scene, iso in [(0, 100), (0, 1600), (1, 100), (1, 1600), (2, 400), (3, 800)]:
        planted = 1 + 0.15 * np.log2(iso / 100)
        np.save(toy.folder / f"{scene}-{iso}.npy", planted * np.load(toy.folder / f"in{scene}.npy") + 0.05)
        rows.append(f"in{scene}.npy,{scene}-{iso}.npy,s{scene},{'test' if scene > 1 else 'train'},{iso}")
    (toy.folder / "pairs.csv").write_text("\n".join(rows))
    metrics = toy.tune(budget=30, table={"knots": [100, 1600], "shared": ["lift"], "single": 18})
    with (toy.out / "details" / "table.csv").open() as file:
        low, high = csv.DictReader(file)
    assert (float(low["gain"]), float(high["gain"])) == pytest.approx((1, 1.6), abs=0.03)
    assert low["lift"] == high["lift"]
    assert metrics["tuned"]["psnr"] > 45
    assert metrics["trials"] <= 30


def test_an_inner_knot_starts_between_its_neighbours_and_a_larger_budget_keeps_the_trials(toy):
    rows = ["input,target,scene,split,iso"]
    for scene, iso in product(range(3), [100, 200, 400, 800, 1600]):
        planted = 1 + 0.15 * np.log2(iso / 100)
        np.save(toy.folder / f"{scene}-{iso}.npy", planted * np.load(toy.folder / f"in{scene}.npy") + 0.05)
        rows.append(f"in{scene}.npy,{scene}-{iso}.npy,s{scene},{'test' if scene > 1 else 'train'},{iso}")
    (toy.folder / "pairs.csv").write_text("\n".join(rows))

    def trials(budget):
        toy.tune(budget=budget, table={"knots": [100, 200, 400, 1600], "shared": ["lift"]})
        with (toy.out / "trials.csv").open() as file:
            return [(row["knot"], float(row["gain"]), row["lift"]) for row in csv.DictReader(file)]

    before, after = trials(24), trials(30)
    first = {knot: gain for knot, gain, _ in reversed(before)}
    assert first["200.0"] == pytest.approx(1.15, abs=0.03)
    assert len({lift for knot, _, lift in after if knot}) == 1
    assert (len(before), len(after)) == (12 + 4 * 12, 12 + 4 * 18)
    assert set(before) <= set(after)


def test_a_middle_knot_keeps_the_row_sums_of_an_integer_matrix(toy):
    rows, image = (
        ["input,target,scene,split,iso"],
        np.random.default_rng(0).random((2, 16, 16, 3), np.float32) / 2,
    )
    for scene, (iso, mix) in product(range(2), [(100, 0), (200, 1), (400, 3)]):
        matrix = np.eye(3) + mix * (1 - 3 * np.eye(3)) / 32
        np.save(toy.folder / f"m{scene}.npy", image[scene])
        np.save(toy.folder / f"m{scene}-{iso}.npy", (image[scene] @ matrix).astype(np.float32))
        rows.append(f"m{scene}.npy,m{scene}-{iso}.npy,s{scene},{['train', 'test'][scene]},{iso}")
    (toy.folder / "pairs.csv").write_text("\n".join(rows))
    (toy.folder / "mix.py").write_text(
        "import numpy as np\nrender = lambda x, p: x @ np.float32(p['ccm']).T / 32"
    )
    ccm = {
        "range": [-8, 40],
        "type": "int",
        "shape": "matrix",
        "default": (32 * np.eye(3, dtype=int)).tolist(),
    }
    toy.tune(
        {"python": "mix:render", "parameters": {"ccm": ccm}}, budget=24, table={"knots": [100, 200, 400]}
    )
    table = np.array([setting["ccm"] for setting in toy.read("evaluation.json")["table"]["settings"]])
    assert (table.sum(axis=2) == 32).all() and table[0, 0, 0] > table[1, 0, 0] > table[2, 0, 0]


def test_a_trade_off_and_a_landscape_are_made_of_real_renders(toy):
    for scene in range(4):  # Outliers pull the MSE's optimum away from the L1's.
        target = np.load(toy.folder / f"target{scene}.npy")
        target[:6] += 0.2
        np.save(toy.folder / f"target{scene}.npy", target)
    toy.tune(
        tradeoff={"between": ["psnr", "l1"], "points": 3, "trials": 4},
        landscapes={"parameters": ["lift"], "points": 5},
    )
    evaluation = toy.read("evaluation.json")
    points = evaluation["front"]["points"]
    assert len(points) == 3
    assert all(point["params"] in toy.calls() for point in points)
    for metric in ("psnr", "l1"):
        assert np.all(np.diff([point["scores"][metric] for point in points]) < 0)
    (curve,) = evaluation["landscapes"]
    best = toy.read("best.yaml")["gain"]
    pairs = [[np.load(toy.folder / f"{kind}{n}.npy") for kind in ("in", "target")] for n in (0, 1)]
    real = [
        np.mean([(np.clip(best * x + lift, 0, 1) - t) ** 2 for x, t in pairs]) for lift in curve["values"]
    ]
    assert curve["real"] == pytest.approx(real, rel=1e-4)
    assert curve["proxy"] == pytest.approx(real, rel=0.3)
