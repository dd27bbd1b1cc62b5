import pytest
from scipy import stats

from isptune.metaisp.verdict import compared, judge


def look(decibels, colour=-1.0):
    mapping = {"psnr": 30.0, "delta_e76": 5.0, "ssim": 0.9}
    return compared(
        [
            {"name": f"shot{n}", "scene": f"scene{n}", "global": mapping}
            | {"network": {"psnr": 30 + gain, "delta_e76": 5 + colour, "ssim": 0.89}}
            for n, gain in enumerate(decibels)
        ]
    )


def test_the_interval_is_scipys_and_each_metric_has_its_own_winner():
    found = look([2, 3, 2.5, 4])
    wanted = stats.ttest_1samp([2, 3, 2.5, 4], 0).confidence_interval()
    assert (found["gains"]["psnr"]["low"], found["gains"]["psnr"]["high"]) == pytest.approx(tuple(wanted))
    assert found["winners"] == {"psnr": "network", "delta_e76": "network", "ssim": "global"}


def test_every_look_that_loses_is_named():
    looks = {
        "good": look([2, 3, 2.5]),
        "bad": look([-1, -2, -1], colour=1),
        "worse": look([-4, -5, -4], colour=2),
        "tinted": look([2, 3, 2.5], colour=0.9),
    }
    found = judge(looks, simulated=False)
    losing, mixed, winning = found["verdict"].split(". It ")
    assert "does not beat it for bad (-1.3 dB, 95% interval -2.8 to +0.1), worse (-4.3 dB" in losing
    assert "tinted" in mixed
    assert "Delta E 76 +0.9" in mixed
    assert winning.startswith("beats it for good (+2.5 dB")
    assert (found["status"], found["improved"]) == ("Mixed", False)


@pytest.mark.parametrize(
    ("decibels", "status"),
    [([2, 3, 2.5], "Better"), ([3, -2, 1], "Gain not certain"), ([5], "Gain not certain")],
)
def test_a_lead_is_better_only_if_its_interval_says_so(decibels, status):
    assert judge({"one": look(decibels)}, simulated=True)["status"] == status
