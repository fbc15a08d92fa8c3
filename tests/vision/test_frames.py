"""Datasets of pairs, and the translator on files."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tutee
from tutee.api.frames import read_frame

PIXELS = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)


def read(path):
    return np.asarray(Image.open(path))


def test_a_dataset_holds_pairs_with_true_depth(cli, puck):
    assert cli("pairs", puck, "--frames", 5, "--resolution", 16, "--out", "data").status == 0
    for name in ("random", "canonical", "depth"):
        assert sorted(path.name for path in Path("data", name).iterdir()) == [f"00000{i}.png" for i in range(5)]
    # The camera is 1.2 m above the floor, with a field of 50°.
    corner = 1200 * np.sqrt(1 + 2 * (np.tan(np.radians(25)) * 15 / 16) ** 2)
    assert read("data/depth/000003.png").max() == pytest.approx(corner, abs=1)
    assert (read("data/random/000003.png") != read("data/canonical/000003.png")).mean() > 0.9
    status, _, error = cli("pairs", puck, "--out", "data")
    assert (status, "never overwritten" in error) == (2, True)


def test_files_are_translated_as_arrays_are(cli, tiny):
    run = tiny("rcan")
    Path("frames").mkdir()
    Image.fromarray(PIXELS).save("frames/plain.png")
    Image.fromarray(PIXELS).convert("RGBA").save("frames/with alpha.PNG")
    Image.fromarray(PIXELS).save("frames/photo.jpg")
    Path("frames/notes.txt").write_text("not a frame")
    assert cli("translate", run.path, "frames", "--out", "out").status == 0
    image, depth = run.learned().translate(PIXELS)
    for name in ("plain.png", "with alpha.png"):
        assert read(f"out/canonical/{name}") == pytest.approx(image.astype(int), abs=1)
        assert read(f"out/depth/{name}") == pytest.approx(1000 * depth, abs=1)
    assert read("out/canonical/photo.png").shape == (16, 16, 3)


def test_a_photograph_is_turned_upright_and_fitted():
    large = np.pad(PIXELS.repeat(4, 0).repeat(4, 1), [(0, 0), (20, 20), (0, 0)])
    turn = Image.Exif()
    turn[0x0112] = 6
    Image.fromarray(np.rot90(large)).save("phone.png", exif=turn)
    assert (read_frame(Path("phone.png"), 16, fit=True) == PIXELS).all()


def test_wrong_frames_are_named_and_leave_nothing(cli, tiny):
    Image.fromarray(PIXELS).save("good.png")
    Image.fromarray(PIXELS).save("good.jpg")
    Image.fromarray(PIXELS).save("bitmap.bmp")
    Image.fromarray(PIXELS[:, :, 0].astype(np.uint16)).save("depth.png")
    Image.new("RGB", (640, 480)).save("large.png")
    Path("cut.png").write_bytes(Path("good.png").read_bytes()[:300])
    Path("empty").mkdir()
    for frame, message in {
        "large.png": "640 × 480 pixels, but the translator takes 16 × 16",
        "bitmap.bmp": "not a PNG or JPEG",
        "depth.png": "needs colour",
        "cut.png": "cannot be decoded",
        "absent.png": "does not exist",
        "empty": "holds no PNG",
        "good.jpg": "would both be written",
    }.items():
        status, _, error = cli("translate", tiny("rcan").path, "good.png", frame, "--out", "out")
        assert (status, message in error) == (2, True), error
        assert not list(Path().glob("*out*"))
    with pytest.raises(tutee.InputError, match="holds no translator"):
        tutee.translate(tiny("distill"), "good.png", out="out")
