"""import-linter checks the imports. A module named in a string has to keep to the same layers."""

import ast
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_string_names_a_module_of_a_higher_layer():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    depth = {name: n for n, layer in enumerate(contract["layers"]) for name in re.findall(r"\w+", layer)}
    named = set()
    for path in set((ROOT / "isptune").rglob("*.py")) - {ROOT / "isptune" / "__init__.py"}:
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        for node in ast.walk(ast.parse(path.read_bytes())):
            found = isinstance(node, ast.Constant) and re.fullmatch(r"isptune\.(\w+)[\w.:]*", str(node.value))
            if found and found[1] in depth and found[1] != own:
                named.add((own, found[1]))
    assert named
    # Those who read a run hand an earlier release's files to `upgrade`, which they load only then.
    assert {(own, other) for own, other in named if depth[other] <= depth[own]} <= {
        ("results", "upgrade"),
        ("search", "upgrade"),
    }
