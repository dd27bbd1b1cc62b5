"""The reader and the writer, against each format's usual parser."""

import configparser
import json
import random
import re
from xml.etree import ElementTree

import pytest
import yaml

from isptune import IsptuneError
from isptune.tuning_files.document import Edit, read_document


def number(rng, whole):
    return rng.randint(-4000, 4000) if whole else rng.choice([1e-05, 2.0, -3e-12, 1e20, rng.uniform(-9, 9)])


def generated(rng, like=None):
    """Blocks of scalars and lists; with `like`, some of its values changed."""
    if like is None:
        kinds = [(rng.random() < 0.5, rng.choice([0, 0, 2, 9])) for _ in range(4)]
        return {
            name: {
                f"k{n}": [number(rng, w) for _ in range(size)] or number(rng, w)
                for n, (w, size) in enumerate(kinds)
            }
            for name in ("sharpen", "débruit", "lsc")
        }
    if isinstance(like, dict):
        return {key: generated(rng, value) for key, value in like.items()}
    if isinstance(like, list):
        return [generated(rng, value) for value in like]
    return number(rng, isinstance(like, int)) if rng.random() < 0.4 else like


def joined(value, between):
    return between.join(map(str, value)) if isinstance(value, list) else str(value)


def numbers(text):
    found = [json.loads(word) for word in re.split(r"[\s,;]+", text.strip()) if word]
    return found if len(found) > 1 else found[0]


def json_file(rng, blocks):
    return json.dumps(blocks, indent=rng.choice([None, 2, "\t"]), ensure_ascii=rng.random() < 0.5)


def yaml_file(rng, blocks):
    flow = rng.choice([None, True, False])
    return "# 写真 k0: 1\n" + yaml.safe_dump(blocks, default_flow_style=flow, allow_unicode=True, width=40)


def ini_file(rng, blocks):
    equals, between, note = rng.choice(["=", " = ", ": "]), rng.choice([";", ", ", " ", ",\n  "]), " # k0=1"
    return "".join(
        f"; k1=2\n[{name}]\n"
        + "".join(
            f"{k}{equals}{joined(v, between)}{note * (between != chr(44) + chr(10) + '  ')}\n"
            for k, v in block.items()
        )
        for name, block in blocks.items()
    )


def xml_file(rng, blocks):
    between, text = rng.choice([" ", ",", "\n  "]), ""
    for name, block in blocks.items():
        if rng.random() < 0.5:
            text += f"<{name} " + " ".join(f"{k}='{joined(v, between)}'" for k, v in block.items()) + "/>\n"
        else:
            text += (
                f"<{name}>"
                + "".join(f"<{k}> {joined(v, between)}</{k}>" for k, v in block.items())
                + f"</{name}>"
            )
    return f'<?xml version="1.0"?>\n<isp><!-- <k0>1</k0> -->\n{text}</isp>'


def read_ini(text):
    parser = configparser.ConfigParser(inline_comment_prefixes="#")
    parser.read_string(text.replace("\r", "\n"))
    return {name: {key: numbers(value) for key, value in parser[name].items()} for name in parser.sections()}


def read_xml(text):
    return {
        block.tag: {key: numbers(v) for key, v in (block.attrib | {c.tag: c.text for c in block}).items()}
        for block in ElementTree.fromstring(text)
    }


FORMATS = {
    "json": (json_file, json.loads),
    "yaml": (yaml_file, yaml.safe_load),
    "ini": (ini_file, read_ini),
    "xml": (xml_file, read_xml),
}


def put(document, values):
    document = document.with_keys(values)
    return document.written(Edit(path, document.place(path), value) for path, value in values.items())[0]


def by_path(blocks):
    return {f"{name}.{key}": value for name, block in blocks.items() for key, value in block.items()}


@pytest.mark.parametrize("suffix", FORMATS)
def test_only_the_tuned_values_differ_and_the_usual_parser_reads_them(suffix, tmp_path):
    write, read = FORMATS[suffix]
    for seed in range(40):
        rng = random.Random(seed)
        before = generated(rng)
        text = write(rng, before).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        codec = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        path = tmp_path / f"{seed}.{rng.choice([suffix, 'cfg'])}"
        path.write_bytes(text.encode(codec))
        document, after = read_document(path), generated(rng, before)
        assert {at: document.value(document.place(at)) for at in by_path(before)} == by_path(before)
        assert put(document, by_path(before)) == path.read_bytes()
        tuned = put(document, by_path(after)).decode(codec)
        assert repr(sorted(by_path(read(tuned)).items())) == repr(sorted(by_path(after).items()))
        assert len({re.sub(r"-?\d[\d.e+-]*", "0", own) for own in (text, tuned)}) == 1
        added = {"lsc.new": 0.5, "sharpen.table": [1, 2, 3], "lsc.more": 7}
        assert by_path(read(put(document, added).decode(codec))) == by_path(before) | added


@pytest.fixture
def opened(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_document(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "before", "values", "after"),
    [
        (
            "a.json",
            '{"a": [{"rpi.sdn": { }}]}',
            {"rpi.sdn.x": 0.5, "sdn.y": "z"},
            '{"a": [{"rpi.sdn": {"x": 0.5, "y": "z" }}]}',
        ),
        (
            "a.json",
            '{"m": [[1, 2], [3, 4],], "q": "5"}',
            {"m[1][0]": 9, "q": 6},
            '{"m": [[1, 2], [9, 4],], "q": "6"}',
        ),
        ("a.ini", "[r]\ng[0]=1\ng[1]=2\n", {"g[1]": 3}, "[r]\ng[0]=1\ng[1]=3\n"),
        (
            "a.ini",
            "t = \\\n0,3,\\\n9\nd=C:\\\nk=1",
            {"t": [0, 4, 8], "k": 2},
            "t = \\\n0,4,\\\n8\nd=C:\\\nk=2",
        ),
        (
            "a.ini",
            't = "0, 3, \\\r\n9"\r\nu="1|2"',
            {"t": [0, 4, 8], "u[1]": 5},
            't = "0, 4, \\\r\n8"\r\nu="1|5"',
        ),
        ("a.ini", 't = "0, 3,\n9"\nflag\n[s]\nk=1', {"t[2]": 8, "k": 2}, 't = "0, 3,\n8"\nflag\n[s]\nk=2'),
        (
            "a.isp",
            "/* k=9; */\ne[0]={3, 3};\ne[1] = {2, 3};\nk=0.5;// c\nf[1] = {1, 2};\nf[2] = {1, 2};\nm = v2;",
            {"e[0]": [3, 4], "k": 1.5, "f[1]": [7, 8], "m": "v3", "n.t": [1, 2]},
            "/* k=9; */\ne[0]={3, 4};\ne[1] = {2, 3};\nk=1.5;// c\nf[1] = {7, 8};\nf[2] = {1, 2};\nm = v3;\n"
            "n.t = {1, 2};",
        ),
        ("a.isp", "g[0][0] = 1;\ng[0][1] = 2;", {"g": [[3, 4]]}, "g[0][0] = 3;\ng[0][1] = 4;"),
        ("a.json", '{"m": [[1, 2], [3, 4]]}', {"m[0:2][1]": [8, 9]}, '{"m": [[1, 8], [3, 9]]}'),
        ("a.xml", '<a><b v="1"/></a>', {"a/b/@v": 2}, '<a><b v="2"/></a>'),
        ("a.json", '{"ct": [1, 2, 3, 4, 5, 6]}', {"ct[1::3]": [7, 8]}, '{"ct": [1, 7, 3, 4, 8, 6]}'),
        (
            "a.yaml",
            "a:\n  - Blc:  # c\n  - B: |\n      x\n",
            {"Blc.R": 4, "a[1].k": 1},
            "a:\n  - Blc:  # c\n      R: 4\n  - B: |\n      x\n    k: 1\n",
        ),
        (
            "a.yml",
            "%YAML:1.0\n---\nm: !!opencv-matrix\n  data: [1., 0]\n",
            {"data": [2, 1]},
            "%YAML:1.0\n---\nm: !!opencv-matrix\n  data: [2.0, 1]\n",
        ),
        (
            "a.pp3",
            "[A b]\nCurve=1;0;0;1;1;\n",
            {"A b.Curve": [0, 0.1, 1, 1], "C.On": True},
            "[A b]\nCurve=1;0;0.1;1;1;\n\n[C]\nOn=true\n",
        ),
        (
            "a.ini",
            'g=0x0f;gain\nn = "a" ; é\nOn=Yes',
            {"g": 171, "n": "b", "on": False},
            'g=0xab;gain\nn = "b" ; é\nOn=No',
        ),
        (
            "a.xml",
            '<r><p name="a" value="1"/><p name="b">2</p></r>',
            {"a": 3, "p[1]": 4},
            '<r><p name="a" value="3"/><p name="b">4</p></r>',
        ),
        (
            "a.xml",
            "<r><lut><v>1</v><v>2</v></lut><s>a</s></r>",
            {"lut": [3, 4], "s": "<&"},
            "<r><lut><v>3</v><v>4</v></lut><s>&lt;&amp;</s></r>",
        ),
        (
            "a.xml",
            "<r><m><![CDATA[[1 2]]]></m></r>",
            {"m[1]": 5, "r.@k": 1},
            '<r k="1"><m><![CDATA[[1 5]]]></m></r>',
        ),
    ],
)
def test_files_as_cameras_have_them(opened, name, before, values, after):
    assert put(opened(name, before), values).decode() == after


def test_a_windows_file_keeps_its_encoding(opened):
    text = "; Schärfe für 5 µm\r\n[Schärfe]\r\nStärke={}\r\n"
    assert put(opened("a.ini", text.format(1).encode("cp1252")), {"Schärfe.Stärke": 2}) == text.format(
        2
    ).encode("cp1252")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"a": 1,\n "b": [1 2]}', "line 2: not valid JSON: expecting ','"),
        ("a.json", "[" * 5000, "nested deeper"),
        ("a.yaml", "a: 1\nb: [1,\n", "line 3: not valid YAML"),
        ("a.yaml", "a:\n\tb: 1\n", "line 2: .*not tabs"),
        ("a.ini", "[a]\nb=1\n[c\n", r"line 3: expected \[section\] or key=value"),
        ("a.xml", "<a>\n<b></a>", "line 2: not valid XML: mismatched tag"),
        ("a.h", "int a[] = {\n1: 2: 3}", "use a template"),
    ],
)
def test_a_malformed_file_names_its_line(opened, name, text, cause):
    with pytest.raises(IsptuneError, match=f"{name}: .*{cause}"):
        opened(name, text)
