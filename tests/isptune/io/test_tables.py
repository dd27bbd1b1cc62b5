import csv
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isptune.errors import IsptuneError
from isptune.io.files import latest_table, replacing
from isptune.io.tables import read_table, write_table


def table(tmp_path, text, columns=()):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / "t.csv", columns)


@pytest.mark.parametrize("columns", [(), ("file", "gain", "iso")], ids=["by position", "by name"])
@pytest.mark.parametrize(
    "text",
    [
        "file,gain,iso\na é.png,1.5,1600\n",
        "\ufeffFile;GAIN;Iso\r\na é.png;1,5;1600\r\n",
        "file\tgain\tiso\ra é.png\t1.5\t1600",
        "file;gain;iso\r\na é.png;1,5;1600\r\n".encode("cp1252"),
        "file\tgain\tiso\r\na é.png\t1.5\t1600\r\n".encode("utf-16"),
        "sep=;\nfile;gain;iso\na é.png;1,5;1.600\n",
        'Night shoot,,\n,,\nfile,gain,iso\n\n,,\n"a é.png","1.5","1,600"\n,,\n',
        "Shoot of May, rig 2, by the window, day 1\nfile;gain;iso;;\na é.png;3/2;1 600;;\n",
        ' file , gain , iso \n "a é.png" , 1.5 , 1.6E3 \nfile,gain,iso\n',
    ],
)
def test_spreadsheet_forms_read_alike(tmp_path, text, columns):
    [row] = table(tmp_path, text, columns)
    assert (row["file"], row.number("gain"), row.number(2), row["absent"]) == ("a é.png", 1.5, 1600, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file;iso\na;1.600\n", "line 2: iso: 1.600 is ambiguous"),
        ('file,iso\na,"1,600"\n', "line 2: iso: 1,600 is ambiguous"),
        ("file,iso\n\na,high\n", "line 3: iso: 'high' is not a number"),
        ("file,iso\na,nan\n", "not a number"),
        ("file,iso\na,1,600\n", "line 2: more cells"),
        ("file,iso,ISO\na,1,2\n", "appears twice"),
        ("a,1\nb,2\n", "no header row"),
        ("\n\n", "empty"),
        ("file,iso\na\0,1\nb\n", "not a CSV file"),
        (b"PK\x03\x04\x14\0\x06\0\x08\0\0\0!\0\xb5U0#\xf4", "not text"),
    ],
)
def test_doubtful_files_name_the_cause(tmp_path, text, cause):
    with pytest.raises(IsptuneError, match=cause):
        table(tmp_path, text, ("file", "iso"))[0].number("iso")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.csv", [{"=1+1": "@SUM(A1)", "b": -1.5}, {"c": " -x", "b": None}])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=1+1", "b", "c"], ["'@SUM(A1)", "-1.5", ""], ["", "", "' -x"]]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_table_that_excel_holds_open_is_written_beside_it(tmp_path, monkeypatch, capsys, whole_folder):
    path = tmp_path / "details" / "trials.csv"

    def write(trial):
        if not whole_folder:
            return write_table(path, [{"trial": trial}])
        with replacing(path.parent) as folder:
            write_table(folder / path.name, [{"trial": trial}])

    def refusing(function):
        def as_on_windows(*names, **options):
            if Path(names[-1]) in (path, Path(path.name)):
                raise PermissionError(13, "Access is denied")
            return function(*names, **options)

        return as_on_windows

    write(1)
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, refusing(getattr(os, name)))
        write(2)
    assert [read_table(file)[0]["trial"] for file in (path, latest_table(path))] == ["1", "2"]
    assert "trials.new.csv" in capsys.readouterr().err
    write(3)
    assert list(path.parent.iterdir()) == [path] and read_table(latest_table(path))[0]["trial"] == "3"


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(
    st.text("a=+-@'\",;\né*/", min_size=1).map(str.strip), st.floats(allow_nan=False, allow_infinity=False)
)
def test_what_is_written_reads_back(tmp_path_factory, text, number):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_table(path, [{"text": text, "number": number}])
    [row] = read_table(path, ("text", "number"))
    assert (row["text"], row.number("number")) == (text, number)
