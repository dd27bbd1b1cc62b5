"""`isptune check`: measure a job's ISP as a new search would, and say what was found."""

from isptune.checks.profile import Profile
from isptune.checks.session import Checks
from isptune.job.run import Run
from isptune.regions.cut import FRAMES
from isptune.regions.frames import Frames
from isptune.report.words import count
from isptune.search.job import planned_trials
from isptune.search.narrowing import first_trials
from isptune.steps.align import align
from isptune.steps.crop import crop


def check(run: Run) -> list[str]:
    align(run)
    crop(run)
    checks = Checks(Frames(run, "train"), planned_trials(run.job) + run.job.renders)
    setup, cost = checks.measure(Profile(checks.states.new, ""))
    profile, calls = setup.profile, len(setup.renders.calls)
    first = calls > 1 and any(one.small for one in profile.regions) and first_trials(run, run.job.budget)
    form = "on whole frames" if profile.cut == FRAMES else "on crops"
    spread = (profile.noise[0] / 2) ** 0.5 if profile.varies else 0
    noise = f"vary by {spread:.2%} of full scale" if profile.varies else "repeat exactly"
    return [
        "The ISP and the data pass the checks.",
        f"A trial scores {count(len(setup.samples), 'region')} in {count(calls, 'call')}, {form}.",
        *([f"The first {first} trials show whether fewer calls will do."] if first else []),
        *([f"Captures of one setting {noise}."] if profile.references else []),
        *checks.frames.listing.notes,
        *profile.notes,
        *run.space.notes,
        f"The run takes {cost}.",
    ]
