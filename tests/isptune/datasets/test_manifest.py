import numpy as np
import PIL.Image
import pytest

from isptune.bayer import mosaic
from isptune.capture import Capture, RawInfo
from isptune.config.base import parse
from isptune.datasets.manifest import Manifest
from isptune.datasets.split import split_items
from isptune.errors import IsptuneError
from isptune.io.images import write_image
from isptune.io.rawfile import write_capture

RAMP = np.broadcast_to(np.linspace(0.1, 0.9, 32 * 48, dtype=np.float32).reshape(32, 48, 1), (32, 48, 3))


@pytest.fixture
def items(tmp_path):
    for level, name in enumerate(["in/a", "in/b", "in/café", "one", "two"], 1):
        write_image(tmp_path / f"{name}.png", np.full((8, 6, 3), level / 10, np.float32))

    def listed(text, **options):
        (tmp_path / "pairs.csv").write_bytes(text.encode())
        return parse(Manifest, {"file": "pairs.csv", **options}, "job", tmp_path).items()

    return listed


@pytest.mark.parametrize(
    "text",
    [
        "input,target,iso,lux,note\nin/a.png,one.png,100,0.5,x\nin/café.png,two.png,1600,,\n",
        "\ufeffPairs;;\r\n\r\nTarget;INPUT;ISO;Lux\r\nONE.PNG;IN\\a.png;100;0,5\r\n;;\r\ntwo.png;in\\cafe\u0301.png;1600\r\n",
    ],
)
def test_clean_and_spreadsheet_forms_agree(items, text):
    found = items(text)
    assert [(item.name, item.scene, item.split, item.columns) for item in found] == [
        ("in/a", "in/a", None, {"iso": 100, "lux": 0.5}),
        ("in/café", "in/café", None, {"iso": 1600}),
    ]
    sample = found[1].load()
    assert (sample.capture.image.mean(), sample.target.mean()) == pytest.approx((0.3, 0.5), abs=1e-4)


def test_scenes_and_sides(items):
    found = items(
        "input,target,scene,split\nin/a.png,one.png,Desk,Train\nin/b.png,one.png,,\nin/a.png,in/b.png,desk,\n"
        "in/café.png,two.png,,val\ntwo.png,./two.png,,\n"
    )
    assert [(item.scene, item.split) for item in found] == [("Desk", "train")] * 3 + [("in/café", "test")] * 2
    assert len({item.name for item in found}) == 5


def sides(found):
    split = split_items(found, 0.3)
    return split.held_out, *([found.index(item) for item in side] for side in (split.train, split.test))


@pytest.mark.parametrize(
    "rows",
    [
        "input,target,scene\nin/a.png,one.png,w\nin/a.png,one.png,x\nin/b.png,two.png,y\nin/b.png,two.png,z",
        "input,target,scene\nin/a.png,one.png,w\nin/b.png,one.png,x\ntwo.png,two.png,y\nin/café.png,two.png,z",
        "input,target\nin/a.png,one.png\nin/a.png,two.png\nin/b.png,in/b.png\nin/b.png,in/café.png",
        "input,target,scene,split\nin/a.png,one.png,w,test\nin/a.png,one.png,x,\n"
        "in/b.png,two.png,y,\nin/b.png,two.png,z,",
    ],
)
def test_rows_that_share_a_file_stay_on_one_side(items, rows):
    held_out, *both = sides(items(rows))
    assert (held_out, sorted(both)) == ("scenes", [[0, 1], [2, 3]])


@pytest.mark.parametrize(
    "rows",
    [
        "target,scene\none.png,day\none.png,day\none.png,night",
        "input,target,scene\nin/a.png,one.png,day\nin/b.png,one.png,day\ntwo.png,one.png,night",
        "input,target,scene\nin/a.png,one.png,day\nin/a.png,two.png,day\nin/b.png,one.png,day",
    ],
)
def test_where_all_rows_are_linked_other_captures_are_held_out(items, rows):
    found = items(rows)
    held_out, *both = sides(found)
    assert (held_out, sorted(both)) == ("images", [[0, 1], [2]])
    assert [item.scene for item in found] == [row.rpartition(",")[2] for row in rows.splitlines()[1:]]


@pytest.mark.parametrize("name", ["copy.png", "copy.tif"])
def test_a_copy_of_a_target_is_that_target(items, tmp_path, name):
    write_image(tmp_path / name, np.full((8, 6, 3), 0.4, np.float32))
    assert sides(items(f"input,target\nin/a.png,one.png\nin/b.png,{name}\n"))[0] == "images"
    assert sides(items(f"input,target\nin/a.png,two.png\nin/b.png,{name}\n"))[0] == "scenes"


def test_copies_of_a_whole_pair_hold_out_nothing_new(items, tmp_path):
    for name, copy in (("in/a.png", "a2.png"), ("one.png", "one2.png")):
        (tmp_path / copy).write_bytes((tmp_path / name).read_bytes())
    assert sides(items("input,target\nin/a.png,one.png\na2.png,one2.png\n"))[0] == "regions"


def test_numbers_may_carry_their_units(items):
    [item] = items("input,iso,cct,lux\nin/a.png,ISO 800,2856K,1.5 lux\n")
    assert item.columns == {"iso": 800, "cct": 2856, "lux": 1.5}


def test_stated_sides_cannot_meet_through_a_third_scene(items):
    rows = "input,target,scene,split\nin/a.png,one.png,x,train\nin/b.png,one.png,y,\nin/b.png,two.png,z,test"
    with pytest.raises(
        IsptuneError, match=r"scene 'x', with the scenes that share its files .* on both sides"
    ):
        sides(items(rows))


def test_a_name_with_a_tilde_and_a_column_of_camera_makes(items, tmp_path):
    (tmp_path / "one.png").rename(tmp_path / "~scan.png")
    assert items("input,target,make\n~scan.png,two.png,Canon\n")[0].name == "~scan"


def test_a_live_camera_has_no_input(items):
    assert items("target\none.png\n")[0].load().capture.image.size == 0


def test_inputs_need_no_targets(items, tmp_path):
    write_image(tmp_path / "mask.png", np.tile(np.arange(6) > 0, (8, 1)))
    found = items("input,mask\nin/a.png,\nin/b.png,mask.png\n")
    plain, masked = (item.load() for item in found)
    assert (plain.target, plain.mask, masked.target, masked.mask.sum()) == (None, None, None, 40)
    assert sides(found)[0] == "scenes"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input,target\n", "no rows"),
        ("input,target\nin/a.png,\n", "line 2: unpaired: the row has no target"),
        ("input,target\n\n,one.png\n", "line 3: unpaired: the row has no input"),
        ("input,target\nin/z.png,one.png\n", "line 2: input: no such file: .*z.png"),
        ("input,target\npairs.csv,one.png\n", "line 2: .*pairs.csv: cannot be read"),
        ("input,clean\nin/a.png,one.png\n", "no `target` column"),
        ("scene,iso\na,100\n", "no `input` or `target` column"),
        ("input,targte\nin/a.png,one.png\n", "did you mean 'target'"),
        ("input,target,packing,bits\nin/a.png,one.png,none,16\n", "state the Bayer `pattern`"),
        ("noisy,target\nin/a.png,one.png\n", "no `input` column"),
        ("input,target,scenes\nin/a.png,one.png,x\n", "did you mean 'scene'"),
        ("input,target,maks\nin/a.png,one.png,x\n", "did you mean 'mask'"),
        ("input,target,split\nin/a.png,one.png,tset\n", "line 2: unknown split 'tset'; did you mean 'test'"),
        ("input,target,iso\nin/a.png,one.png,auto\n", "line 2: iso: 'auto' is not a number"),
        (
            "input,target,scene,split\nin/a.png,one.png,x,train\n\nin/b.png,two.png,X,test\n",
            "scene 'x' is on both sides of the split: train on line 2 and test on line 4",
        ),
        (
            "input,target,scene,split\nin/a.png,one.png,x,train\nin/b.png,one.png,y,test\n",
            "file 'one.png' is on both sides",
        ),
    ],
)
def test_mistakes_are_caught_while_listing(items, text, cause):
    with pytest.raises(IsptuneError, match=cause):
        items(text)


def test_the_mask_and_the_targets_transparency_both_count(items, tmp_path):
    pixels = np.full((8, 6, 4), 255, np.uint8)
    pixels[0, :, 3] = 0
    PIL.Image.fromarray(pixels).save(tmp_path / "cut.png")
    write_image(tmp_path / "mask.png", np.tile(np.arange(6) > 0, (8, 1)))
    write_image(tmp_path / "small.png", np.ones((2, 2), bool))
    good, bad = items("input,target,mask\nin/a.png,cut.png,mask.png\nin/b.png,cut.png,small.png\n")
    np.testing.assert_array_equal(good.load().mask, np.outer(np.arange(8) > 0, np.arange(6) > 0))
    with pytest.raises(IsptuneError, match=r"line 3: .*the mask is 2x2, but its target is 6x8"):
        bad.load()


def test_rows_refine_the_raw_section(items, tmp_path):
    np.full((8, 6), 512, "<u2").tofile(tmp_path / "a.raw")
    text = "input,target,gain_r,gain_b,pattern,iso\na.raw,one.png,2,1.5,bggr,400\na.raw,one.png,,,,\n"
    own, common = items(text, raw={"width": 6, "height": 8, "pattern": "RGGB", "bits": 10, "black": 64})
    assert own.load().capture.raw == RawInfo("BGGR", 64, 1023, (2, 1, 1.5), iso=400)
    assert common.load().capture.raw == RawInfo("RGGB", 64, 1023)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1), (6, 0)])
def test_targets_are_turned_onto_the_sensors_grid(items, tmp_path, orientation, turns):
    write_capture(tmp_path / "a.dng", Capture(mosaic(RAMP, "RGGB"), RawInfo(orientation=orientation)))
    write_image(tmp_path / "upright.tif", np.rot90(RAMP, turns))
    developed, raw = (item.load() for item in items("input,target\na.dng,upright.tif\na.dng,a.dng\n"))
    np.testing.assert_allclose(developed.target, RAMP, atol=1e-4)
    assert np.corrcoef(raw.target.ravel(), RAMP.ravel())[0, 1] > 0.9
