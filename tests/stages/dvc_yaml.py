"""Write the experiments' stages in dvc.yaml from the table of stages: `python tests/stages/dvc_yaml.py`."""

from pathlib import Path

from isptune.steps.stages import STAGES

PIPELINE = Path(__file__).parents[2] / "dvc.yaml"
START = "  # From here to the next blank line, tests/stages/dvc_yaml.py writes isptune/steps/stages.py out.\n"
OWN = "data/${key}"
SHARED = {("align", "deps"): ["data/looks.d"], ("report", "outs"): ["data/summaries/${key}.json"]}
"""Paths outside the experiment's folder, which only a workspace has."""
SHOWN = {
    "trials.csv": ("plots", ": {x: trial, y: best, y_label: best loss on the tuning crops}"),
    "training.csv": ("plots", ": {x: epoch, y: loss, y_label: error of the U-Net}"),
    "descent.csv": ("plots", ": {x: step, y: loss, y_label: objective on the U-Net}"),
    "metrics.json": ("metrics", ""),
}


def lines(stage):
    paths = {
        "deps": [f"data/plan/${{key}}/{stage.name}.json", *(f"{OWN}/{name}" for name in stage.reads)],
        "outs": [f"{OWN}/{stage.keeps}: {{persist: true}}"] if stage.keeps else [],
    }
    for name in stage.writes:
        kind, options = SHOWN.get(name, ("outs", ""))
        paths.setdefault(kind, []).append(f"{OWN}/{name}{options}")
    yield from (f"  {stage.name}:", "    foreach: ${experiments}", "    do:")
    yield f"      cmd: python -m isptune.stages.{stage.name} ${{key}}"
    for kind, own in paths.items():
        yield f"      {kind}:"
        yield from (f"        - {path}" for path in own + SHARED.get((stage.name, kind), []))
    yield f"      meta: {{pool: {stage.pool}}}"


def current():
    before, rest = PIPELINE.read_text().split(START)
    stages = "\n".join(line for stage in STAGES for line in lines(stage))
    return before + START + stages + rest[rest.index("\n\n") :]


if __name__ == "__main__":
    PIPELINE.write_text(current(), newline="\n")
