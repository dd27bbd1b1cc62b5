"""The reference, from the code's own models, help texts and docstrings.

Run this file to refresh keys.md. MkDocs also loads it as a hook, to add the commands and the Python names.
"""

import argparse
import ast
import inspect
import json
import re
from functools import cache
from itertools import pairwise, starmap
from pathlib import Path
from typing import Literal, get_args, get_origin

import isptune
import isptune.testing
from isptune.cli import COMMANDS
from isptune.config.base import Section
from isptune.config.parameter import Parameter
from isptune.datasets import DATASETS
from isptune.isps import BUILTIN
from isptune.job.workspace import KINDS, Workspace
from isptune.metaisp.sources import SOURCES
from isptune.objectives import METRICS
from isptune.registry import resolve

ROOT = Path(__file__).parents[2]
KEYS = ROOT / "docs" / "reference" / "keys.md"
INTRODUCTION = """# Keys

This page is generated from the code by `make docs`. A default is in brackets. Paths are relative to the file
that names them, with either slash. Keys and fixed words match in any letter case, parameter names do not, and
an unknown key is an error. A key marked \\* can stand for its section: `sidd: DIR` is `sidd: {folder: DIR}`.
"""


def summary(thing):
    """The first paragraph of a docstring, on one line."""
    return " ".join((thing.__doc__ or "").strip().split("\n\n")[0].split())


@cache
def attribute_docs(cls):
    """The string that follows each attribute of a class or of its bases."""
    docs = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("isptune")]):
        for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                docs[field.target.id] = " ".join(after.value.value.split())
    return docs


def parts(annotation):
    yield annotation
    for part in get_args(annotation):
        yield from parts(part)


def shown(value):
    return re.sub(r'"|\.0\b', "", json.dumps(value))


def key_name(model, name):
    """The key, with its default."""
    field = model.model_fields[name]
    text = f"`{name}`" + "\\*" * (name == model.shorthand)
    if field.is_required():
        return f"{text} (required)"
    default = (
        "" if field.default_factory or isinstance(field.default, Section | Path | None) else field.default
    )
    return f"{text} ({shown(default)})" if default not in ("", [], {}) and len(shown(default)) < 30 else text


def meaning(model, name):
    kinds = parts(model.model_fields[name].annotation)
    words = dict.fromkeys(word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind))
    choices = ", ".join(f"`{word}`" for word in words)
    return " ".join(filter(None, [choices and f"{choices}.", attribute_docs(model).get(name)]))


def titles_of_sections():
    """The sections that no field's type leads to, or that come before the others."""
    job = resolve(KINDS["experiments"])
    isp, data = (job.model_fields[name].annotation for name in ("isp", "data"))
    titles = {job: "A job", isp: "isp", Parameter: "isp.parameters", data: "data"}
    titles |= {resolve(where): f"data.{name}" for name, where in DATASETS.items()}
    for name, where in METRICS.items():
        if name != "reference" and (options := resolve(where).Options).model_fields:
            titles[options] = f"{titles[options]}, {name}" if options in titles else f"metrics.{name}"
    titles |= {Workspace: "params.yaml"} | {resolve(KINDS[kind]): kind for kind in ("studies", "models")}
    return titles | {resolve(where): f"models.data.{name}" for name, where in SOURCES.items()}


def link(title, text=None):
    return f"[{text or f'`{title}`'}](#{re.sub('[.,]', '', title).replace(' ', '-').lower()})"


def section(model, titles, explained):
    """A section's lines, and then those of the sections in it. An inherited key is explained only once."""
    title, inner, repeated = titles[model], [], {}
    yield f"\n## {title}\n" + (f"\n{summary(model)}\n" if model.__doc__ else "")
    for name, field in model.model_fields.items():
        key, text = key_name(model, name), meaning(model, name)
        if (title, name) in (("data", "source"), ("models", "data")):
            table, prefix = (DATASETS, "data") if title == "data" else (SOURCES, "models.data")
            yield "- One of " + ", ".join(link(f"{prefix}.{own}", f"`{own}`") for own in table)
            continue
        if own := next((p for p in parts(field.annotation) if Section in getattr(p, "__mro__", ())), None):
            if own not in titles:
                titles[own] = name if title == "A job" or name == "raw" else f"{title}.{name}"
                inner.append(own)
            key = link(titles[own], key)
        owner = next(base for base in model.__mro__[::-1] if name in getattr(base, "model_fields", ()))
        if (first := explained.setdefault((owner, name, text), title)) != title:
            repeated.setdefault(first, []).append(key)
        else:
            yield f"- {key}: {text}" if text else f"- {key}"
    yield from (f"- As in {link(first)}: {', '.join(keys)}" for first, keys in repeated.items())
    for own in inner:
        yield from section(own, titles, explained)


def parameter_text(name, spec):
    parameter = Parameter.model_validate(spec)
    return f"`{name}` {shown(parameter.range or parameter.choices)} ({shown(parameter.start)})"


def keys_page():
    titles, explained = titles_of_sections(), {}
    lines = [line for model in list(titles) for line in section(model, titles, explained)]
    lines.append("\n## Built-in parameters\n\nThe range or the choices of [each](../isps.md).\n")
    for name, where in BUILTIN.items():
        lines.append(f"- **{name}:** {', '.join(starmap(parameter_text, resolve(where).parameters.items()))}")
    return INTRODUCTION + "\n".join(lines) + "\n"


def commands_page():
    lines = ["# Commands\n"]
    for name, purpose in COMMANDS.items():
        parser = argparse.ArgumentParser(
            f"isptune {name}",
            description=purpose,
            add_help=False,
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100),
        )
        resolve(f"isptune.cli.{name}").configure(parser)
        lines.append(f"## {name}\n\n```text\n{parser.format_help()}```\n")
    return "\n".join(lines)


def described(name, thing):
    call = ""
    if inspect.isfunction(thing) or (inspect.isclass(thing) and "__init__" in vars(thing)):
        given = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
        call = str(inspect.Signature([p for p in given if p.name != "self" and p.name[0] != "_"]))
    return f"`{name}{call}`\n\n{inspect.getdoc(thing) or ''}\n"


def python_page():
    lines = ["# Python\n"]
    for module in (isptune, isptune.testing):
        for name in (name for name in module.__all__ if name[0] != "_"):
            thing = getattr(module, name)
            lines.append(f"## {name}\n\n{described(f'{module.__name__}.{name}', thing)}")
            if inspect.isclass(thing):
                lines += [f"`.{key}`\n\n{doc}\n" for key, doc in attribute_docs(thing).items()]
                members = {key: getattr(thing, key) for key in vars(thing) if key[0] != "_"}.items()
                code = (inspect.isroutine, inspect.isdatadescriptor)
                lines += [
                    described(f".{key}", own) for key, own in members if any(test(own) for test in code)
                ]
    return "\n".join(lines)


def on_files(files, config):
    """The site has the repository's layout, so that a link works in both."""
    from mkdocs.structure.files import File, Files

    site = Files(file for file in files if file.src_dir != config.docs_dir)
    for pattern in ("*.md", "LICENSE", "docs/**/*.md", "docs/images/*", "examples/**/*.*"):
        for path in sorted(ROOT.glob(pattern)):
            site.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False))
    for name, page in (("commands", commands_page), ("python", python_page)):
        site.append(File.generated(config, f"docs/reference/{name}.md", content=page()))
    return site


if __name__ == "__main__":
    KEYS.write_text(keys_page(), encoding="utf-8", newline="\n")
