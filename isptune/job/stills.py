"""The first stills of a live camera, in which its charts are found."""

import sys

import numpy as np

from isptune.capture import Capture
from isptune.datasets.charts import STILLS, Charts
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.io.tables import write_table
from isptune.isps.command import CommandIsp, check_command, placeholders
from isptune.job.file_table import whole_file
from isptune.job.run import Run
from isptune.rig.lock import acquire
from isptune.rig.rig import FIRST_TIMEOUT


def take_stills(run: Run) -> None:
    """Take those of `data.charts.take` that the folder lacks, at the starting values, and list them all."""
    charts, options = run.job.data.dataset, run.job.isp
    if not isinstance(charts, Charts) or not charts.take:
        return
    if not (charts.file and options.command) or "input" in placeholders(options) or options.headerless:
        raise IsptuneError(
            "data.charts.take: it needs a `folder`, and a command that makes a picture file from no {input}"
        )
    check_command(options, run.space.tuned)
    named = {"_".join(f"{key}{own:g}" for key, own in shot.items()) or "still": shot for shot in charts.take}
    for name, shot in named.items():
        if (path := charts.file / f"{name}.png").exists():
            continue
        print(f"Taking {path}", file=sys.stderr)
        locks = acquire(options.rigs) if options.rigs else []
        camera = CommandIsp(options, locks[0].rig if locks else "")
        camera.shot = {key: int(value) if value.is_integer() else value for key, value in shot.items()}
        camera.timeout = options.timeout or FIRST_TIMEOUT
        try:
            image = camera.render(Capture(np.zeros((0, 0, 0), np.float32)), whole_file(run))
        finally:
            for lock in locks:
                lock.release()
        write_image(path, options.output.decode(options.output.turned(image)))
    write_table(charts.file / STILLS, [{"input": f"{name}.png"} | shot for name, shot in named.items()])
