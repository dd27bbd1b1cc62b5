"""A stage that notes when and where it runs, waits while it is told to, and scores its own settings."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from ruamel.yaml import YAML

lab, name = Path(os.environ["LAB"]), sys.argv[1]
entry = YAML(typ="safe").load(Path("params.yaml"))["experiments"][name]
journal = Path("data", name, "journal")
journal.mkdir(parents=True, exist_ok=True)
helper = subprocess.Popen(["sleep", "3600"], start_new_session="own_session" in entry)


def note(event):
    facts = {
        "event": event,
        "pids": [os.getpid(), helper.pid],
        "folder": str(Path.cwd()),
        "seed": entry["seed"],
    }
    facts |= {"earlier": len(list(journal.iterdir())), "rigs": os.environ.get("ISPTUNE_BOOKED_RIGS")}
    with (lab / "shots").open("a") as shots:
        print(json.dumps(facts | {"credential": "PREFECT_API_AUTH_STRING" in os.environ}), file=shots)


(journal / f"{entry['seed']}-{os.getpid()}").write_text("one attempt")
note("start")
print(f"shooting {name}")
while (lab / "hold").exists():
    time.sleep(0.1)
helper.kill()
if entry["budget"] == 13:
    sys.exit("error: the lens cap is on")
scores = {"default": {"psnr": 20.0}, "tuned": {"psnr": 20 + entry["budget"] + entry["seed"] / 1000}}
journal.with_name("metrics.json").write_text(json.dumps(scores))
passed = entry["budget"] != 0
evaluation = {
    "version": 2,
    "kind": "shot",
    "status": "Better" if passed else "Fails a limit",
    "verdict": "PSNR *20* to 21 dB.",
    "limits": [{"metric": "psnr", "pass": passed}],
    "ship": "shipped.json" if passed else None,
}
journal.with_name("evaluation.json").write_text(json.dumps(evaluation))
journal.with_name("shipped.json").write_text(json.dumps(entry))
script = "try { document.title = localStorage.length } catch { document.title = 'No password here' }"
journal.with_name("report.html").write_text(f"<h1>Seed {entry['seed']}</h1><script>{script}</script>")
note("end")
