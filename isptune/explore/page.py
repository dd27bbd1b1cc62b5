"""What the page is made from."""

from isptune.explore.explorer import Explorer
from isptune.explore.sliders import sliders
from isptune.preview.looks import LOOKS
from isptune.report import html
from isptune.report.words import count


def page(explorer: Explorer, token: str) -> str:
    labels = {
        "best": "Tuned" if explorer.finished else "Best so far",
        "default": "Default",
        "target": "Target",
    }
    layers = {"best": "", "preview": "Predicted"} | {layer: labels[layer] for layer in explorer.layers}
    sheets = []
    for sheet in explorer.sheets:
        names = list(dict.fromkeys(explorer.samples[region.sample].name for region in sheet.regions))
        note = count(len(sheet.regions), "crop")
        sheets.append({"size": sheet.size, "names": names, "note": note, "layers": explorer.layers})
    for frame in explorer.frames:
        sheets.append({"size": frame.size, "names": [frame.name], "note": "held out", "layers": frame.files})
    context = {
        "name": explorer.stored.folder.resolve().name,
        "token": token,
        "simulated": explorer.stored.simulated,
        "finished": explorer.finished,
        "trials": len(explorer.stored.renders()),
        "layers": layers,
        "sheets": sheets,
        "sliders": sliders(explorer.preview),
        "looks": LOOKS,
    }
    return html("explore", context)
