import pytest

from isptune import IsptuneError
from isptune.config.base import parse
from isptune.config.yamlfile import read_yaml, yaml_text
from isptune.isps.parameters import build_space
from isptune.job.tuning import Job, read_job

WORDS = ["0012", "0x3500", "0o7", "1.10", "1e3", "1_000", "+1", "true", "~", "=", "2024-13-01", "0123456789"]


def job_in(folder, isp, data="{samples: raw}"):
    (folder / "job.yaml").write_text(f"data: {data}\nisp: {isp}\n")
    return read_job(folder / "job.yaml")


def test_words_stay_as_typed_also_when_the_file_is_written_again(tmp_path):
    words = ", ".join(WORDS)
    (tmp_path / "params.yaml").write_text(
        f"shared: &shared {{Command: [{words}], version: 1.10, retries: &two 02, template: null}}\n"
        "job:\n  data: {samples: raw}\n"
        f"  ISP: {{<<: *shared, apply: [set, *two], rigs: [{words}], parameters: {{0x3500: 0x10}}}}\n"
    )
    for _ in range(2):
        params = read_yaml(tmp_path / "params.yaml")
        isp = parse(Job, params["job"], "job").isp
        assert isp.command == isp.rigs == WORDS
        assert (isp.apply, isp.version, isp.retries, isp.parameters) == (
            ["set", "02"],
            "1.10",
            2,
            {"0x3500": 16},
        )
        (tmp_path / "params.yaml").write_text(yaml_text(params))


@pytest.mark.parametrize(
    ("typed", "name"), [("~scan.csv", "~scan.csv"), (r".\sets\pairs.csv", "sets/pairs.csv")]
)
def test_paths_take_a_tilde_and_either_slash(tmp_path, typed, name):
    (tmp_path / "sets").mkdir()
    (tmp_path / name).touch()
    assert job_in(tmp_path, "{builtin: raw}", f"{{manifest: {typed}}}").data.dataset.file == tmp_path / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["é", "größe", "€", "5 µs", "“naïve”", "plain"])
def test_every_usual_encoding_gives_the_same_text(tmp_path, encoding, word):
    (tmp_path / "job.yaml").write_bytes(f"name: {word}\r\n".encode(encoding))
    assert read_yaml(tmp_path / "job.yaml") == {"name": word}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"budget:\t3", "line 1: YAML takes spaces here, not tabs$"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text .* save it as UTF-8$"),
        (b"a: {b: 1}\na: {c: 2}", 'line 2: found duplicate key "a"$'),
        (b"seed: 2024-13-01", "seed: input should be a valid integer"),
        (b"data: {samples: raw, test_share: 0,3}", "data: '3' .*decimals take a point"),
    ],
)
def test_a_slip_is_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_bytes(text)
    with pytest.raises(IsptuneError, match=message):
        read_job(tmp_path / "job.yaml")


@pytest.mark.parametrize("kind", ["builtin: raw", "python: 'a:b'"])
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("{range: [0, 2], default: 0,7}", "exposure: '7' .*decimals take a point"),
        ("[0.5, 2]", r"exposure: .*`range: \[0.5, 2\]` or `choices: \[0.5, 2\]`"),
    ],
)
def test_a_slip_in_a_parameter_is_named(tmp_path, kind, spec, message):
    with pytest.raises(IsptuneError, match=message):
        build_space(job_in(tmp_path, f"{{{kind}, parameters: {{exposure: {spec}}}}}").isp)
