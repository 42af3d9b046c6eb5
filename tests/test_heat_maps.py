from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.runtime.int8 import resnet, transformer
from reid_zoo.runtime.int8.packing import activation_levels
from reid_zoo.zoo.catalogue import DEFAULT_MODEL


@pytest.mark.parametrize(("name", "levels"), [(DEFAULT_MODEL, 127), ("ide-market1501", 255)])
def test_heat_maps_light_the_person_and_not_the_background(name, levels, monkeypatch):
    for route in (resnet, transformer):  # any processor can round as one without VNNI does, but not the reverse
        monkeypatch.setattr(route, "activation_levels", lambda: min(np.float32(levels), activation_levels()))
    model, truth = reid_zoo.load(name), Synthetic(people=16, frames=2).truth()
    rows = np.arange(4) * 37
    masks = F.interpolate(torch.from_numpy(truth.masks[rows]).float()[:, None], model.input_size)[:, 0].bool()
    for against in (None, [truth.paths[row ^ 1] for row in rows]):
        maps = model.heat_maps([truth.paths[row] for row in rows], against)
        assert maps.shape == (4, *model.input_size)
        assert (maps.min() >= 0, maps.amax(dim=(1, 2)).tolist()) == (True, [1] * 4)
        assert maps[masks].mean() > 1.25 * maps[~masks].mean()  # chance gives 1, and the ResNet about 1.5


def test_the_shared_half_decides_a_match(picture):
    model = reid_zoo.wrap(torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d((12, 6)), torch.nn.Flatten()), (48, 24))
    crop = np.asarray(picture())
    other = np.vstack([crop[:24], 255 - crop[24:]])
    for against in (other, model.embed(other)):
        (heat,) = model.heat_maps(crop, against)
        assert heat[:20].mean() > 5 * heat[28:].mean()
    assert model.heat_maps([]).shape == (0, 48, 24)
    assert model.heat_maps(Image.new("RGB", (9, 9))).count_nonzero() == 0
    with pytest.raises(ValueError, match="one for each of 3"):
        model.heat_maps([crop] * 3, [other] * 2)


def test_both_pages_draw_them(cli, model, people_folder):
    people, saved = people_folder(), model.save_pretrained("saved")
    cli("search", people / "person 0/0.png", people, "-k2", "-m", saved, "--heat-maps")
    evaluate = "evaluate", saved, "--data=folder", "--root", people, "--heat-maps"
    assert "--report" in cli(*evaluate, fails=True).err
    cli(*evaluate, "--report")
    for page in ("search.html", "report.html"):
        text = Path(page).read_text()
        assert ("Heat maps glow" in text, "image/png" in text, "image/jpeg" in text) == (True, True, False)
