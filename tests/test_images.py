import os

import numpy as np
import pytest
import torch
from PIL import Image

from reid_zoo.data.cache import decoded
from reid_zoo.io.batches import find_unreadable
from reid_zoo.io.images import find_images, read_image


def shown(path):
    return np.asarray(read_image(path), dtype=float)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.png"), ("RGBA", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg"), ("RGB", "a.webp"), ("RGB", "é b/Zoë.JPG")],
)
def test_formats_look_as_in_a_viewer(tmp_path, picture, mode, name):
    image, path = picture().convert(mode), tmp_path / name
    path.parent.mkdir(exist_ok=True)
    image.save(path, quality=100)
    assert find_images(tmp_path) == [str(path)]
    assert np.abs(shown(path) - np.asarray(image.convert("RGB"))).mean() < 4


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_sixteen_bit_files_are_scaled_by_the_bits_in_use(tmp_path, picture, bits):
    grey = np.asarray(picture().convert("L"))
    Image.fromarray((grey / 255 * (2**bits - 1)).round().astype(np.uint16)).save(tmp_path / "deep.png")
    assert (shown(tmp_path / "deep.png") == grey[..., None]).all()


def test_pictures_that_cannot_be_read_are_counted(touch, caplog):
    assert len(find_images(touch(["ada/1.jpg", "grace/IMG_1.HEIC", "grace/IMG_2.HEIC"]))) == 1
    assert "2 pictures" in caplog.text
    assert "IMG_1.HEIC" in caplog.text


def test_exif_rotation_is_applied_once(tmp_path, picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture().transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    for source in (tmp_path / "turned.png", Image.open(tmp_path / "turned.png"), read_image(tmp_path / "turned.png")):
        assert (shown(source) == np.asarray(picture())).all()


def test_what_is_transparent_stays_hidden():
    assert (shown(Image.new("RGBA", (4, 4), (200, 0, 0, 0))) == 255).all()


@pytest.mark.parametrize("kept", [0, 0.5])
def test_empty_and_truncated_files_are_named(tmp_path, picture, kept):
    bad, good = tmp_path / "bad.jpg", tmp_path / "good.jpg"
    picture(good, size=(128, 256))
    bad.write_bytes(good.read_bytes()[: int(kept * good.stat().st_size)])
    with pytest.raises(ValueError, match=r"bad\.jpg"):
        read_image(bad)
    assert find_unreadable([str(good), str(bad)]) == {str(bad)}


def test_listing_skips_clutter_and_survives_a_link_loop(tmp_path, touch):
    touch(["b/1.jpg", "a.png", "Thumbs.db", "._a.png", ".hidden/2.jpg", "__MACOSX/b/1.jpg"])
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [str(tmp_path / "a.png"), str(tmp_path / "b/1.jpg")]


def test_the_cache_decodes_once(tmp_path, picture, monkeypatch):
    image = picture(tmp_path / "a.png")
    decoded([str(tmp_path / "a.png")], (48, 24), owner="once")
    monkeypatch.delattr(Image, "open")
    assert torch.equal(decoded([str(tmp_path / "a.png")], (48, 24), owner="once")[0], torch.tensor(np.asarray(image)))


def test_a_replaced_image_is_decoded_again(tmp_path, picture, monkeypatch):
    monkeypatch.setenv("REID_ZOO_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "a.bmp"
    picture(path, seed=0)
    before = path.stat()
    decoded([str(path)], (48, 24), owner="replaced")
    new = picture(path, seed=1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (decoded([str(path)], (48, 24), owner="replaced")[0].numpy() == np.asarray(new)).all()
    assert len(list(tmp_path.glob("cache/decoded/*/*.uint8"))) == 1
