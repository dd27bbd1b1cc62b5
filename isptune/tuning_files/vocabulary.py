"""The words that vendors use in their keys. Each pattern is for `has`."""

import re
from functools import lru_cache

TOPICS = {
    "sharpening": r"a?sharp\w*|shp|usm|unsharp|ee|edge(?: enh\w*)?$|^edge|edge enh\w*|peaking",
    "denoising": r"\w*denois\w*|noise (?:reduc|filter|suppress)\w*|\w{0,8}(?<!s)nr|[sct]dn|a?dn|[sc]?dns|dpf|"
    r"nlm|sinter|temper",
    "tone": r"a?gamma\w*|tone\w*|tc|g?tm|contrast|brightness|exposure (?:compensation|curve)",
    "colour": r"a?c?cm[sx]?|cc|xtalk|ctk|rgb 2 rgb|colou?r (?:corr\w*|matrix)|saturation|sat|mixer|"
    r"chromaticity",
    "shading": r"a?lsc|shading|vignett\w*",
}
"""What a block does to the picture. The outermost word of a path decides."""
NOT_TUNING = (
    r"version|id|index|indices|idx|width|height|sizes?|window|bits?|depth|bpp|format|count|cnt|num|len|"
    r"length|iter|rows|cols|columns|stride|addr(?:ess)?|debug|save|log|verbose|border|"
    r"intervals?|pattern|dpi|revision|date|mode|type|sel|select|method|standard|shift|resolution|fps|"
    r"frames?|delay|down ?scale|step|c?ct$|iso$|lux$"
)
"""Of a value's own key: it counts, measures or selects something."""
NOT_TUNING_BLOCKS = r"header|platform|sensor info|crop|resize|display|osd|channel map|conversion|flicker"
REASONS = {
    r"agc|aec?|awb|af|auto (?:exp|white|foc)\w*|lux|stats?|statistics|metering|damp\w*|tolerance|speed": (
        "steers the camera from frame to frame"
    ),
    r"black(?: level)?$|black level|a?bl[cs]|optical black|noise (?:level|profile|model)|reference|oecf|geq|"
    r"lineari[sz]ation|a?degamma|\w*nr .*calib": "is measured on the sensor",
    r"\w*tnr|(?<!no )tdn|temporal|temper|3 d?nr": "is temporal, and a still scene shows none of its ghosting",
    r"m?wb|white balance": "follows the light",
    r"manual|hdr": "is for another mode",
    r"rgb 2 y\w*|cs[cm]|yuv 2 rgb": "is set by a video standard",
}
CONDITIONS = (
    r"(?:(?:auto|analog|sensor|total|min|max) )?"
    r"(?:iso|a?gains?|c?ct|(?:colou?r )?temp(?:erature)?|kelvin|lux|[lb]v|luma|exp(?:osure)?|ctrl data)"
    r"(?: (?:level|value|list|nodes?|thresh\w*|min|max|start|end|lo|hi|low|high))?"
)
"""A whole key that names the conditions of a shot."""
SURE_CONDITIONS = r"iso|c?ct|temp|temperature|kelvin|lux"
"""Unlike a gain, these are never a control."""
AXES = r"x|axis|\w*points?|dot|nodes?|knots?"
AMOUNTS = r"strength|str|amount|ratio|level|deviation|intensity|blend|mix|saturation|sat|contrast|gamma"
CONTROLS = (
    rf"{AMOUNTS}|gain|weights?|we?i?gh?t|wts|alpha|scale|sigma|dev|thr\w*|th|limit|radius|coeff|\w*shoot"
)
SHARES = r"ratio|weight|alpha|blend|mix"
SIGNED = r"saturation|contrast|brightness|hue|tint|chromaticity|compensation"
"""Controls that go both ways from 0."""
SWITCHES = r"enabled?|en|by ?pass|on|use"
TAPS = r"kernel|coeff?s?|coe|taps?|matrix|filter$|domain filter"
LIGHTS = dict.fromkeys(("h", "hz", "horizon"), 2300)
LIGHTS |= dict.fromkeys(("a", "inca", "tungsten", "incandescent"), 2856)
LIGHTS |= {"u 30": 3000, "tl 83": 3000, "tl 84": 4000, "f 11": 4000, "cwf": 4150, "f 2": 4150}
LIGHTS |= {"fluorescent": 4000, "d 50": 5000, "d 55": 5500, "daylight": 5500, "d 65": 6500, "d 75": 7500}
MODES = ("still", "normal", "day", "linear", "preview", "video", "night", "wdr", "ir")
"""Of which a camera uses one at a time. The usual ones come first."""


@lru_cache(maxsize=100_000)
def words(path: str) -> str:
    """A path in lower-case words and numbers: `Dpf.ISOLevel2` is `dpf iso level 2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", path)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


@lru_cache
def _whole_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


def has(pattern: str, text: str) -> re.Match[str] | None:
    """The first of the `words` that match."""
    return _whole_words(pattern).search(text)
