"""LOMO, MCM and SDALF."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.descriptors import lomo, mcm
from reid_zoo.descriptors.axes import Axes, find_axes
from reid_zoo.descriptors.colour import converted
from reid_zoo.descriptors.histograms import nearest_histograms, weighted_histograms
from reid_zoo.descriptors.mscr import stable_regions
from reid_zoo.descriptors.region_matching import region_distances
from reid_zoo.descriptors.rhsp import recurrent_patches
from reid_zoo.descriptors.windows import window_histograms
from reid_zoo.models.handcrafted.sdalf import SDALF

AXES = Axes(neck=20, waist=70, torso=28, legs=28)


@pytest.fixture(scope="module")
def sdalf():
    return reid_zoo.load("sdalf", device="cpu")


@pytest.fixture
def figure():
    """A head, a red top and blue trousers, left of the middle."""
    rgb = np.zeros((128, 64, 3), np.float32)
    rgb[4:20, 23:33], rgb[20:70, 12:44], rgb[70:124, 16:40] = (0.9, 0.7, 0.6), (0.9, 0.1, 0.1), (0.1, 0.1, 0.6)
    return rgb, rgb.any(axis=2)


def test_window_histograms_equal_counting():
    codes = torch.randint(4, (2, 23, 17))
    found = window_histograms(codes, 4, 5)
    assert found.shape == (2, 3, 2, 4)
    for n, row, column in product(range(2), range(3), range(2)):
        window = codes[n, 5 * row : 5 * row + 10, 5 * column : 5 * column + 10]
        assert found[n, row, column].tolist() == window.flatten().bincount(minlength=4).tolist()


def test_siltp_codes_four_neighbours_whatever_the_light():
    grey = torch.tensor([[[[0, 0.2, 0], [0.5, 0.5, 0.9], [0, 0.6, 0]]]])
    assert lomo.siltp(grey, 1)[0, 1, 1] == int("1020", 3) == lomo.siltp(grey / 4, 1)[0, 1, 1]


def test_lomo_has_three_unit_blocks(picture):
    (vector,) = reid_zoo.load("lomo").embed(picture())
    assert [block.norm().item() for block in vector.split([40 * 512, 40 * 81, 40 * 81])] == pytest.approx([1] * 3, 1e-4)


def test_brownian_correlation_equals_its_definition():
    lab = torch.rand(1, *mcm.SIZE, 3)
    samples = torch.nn.functional.avg_pool2d(lab[0, :32, :32, :2].movedim(2, 0), 4).flatten(1).numpy()
    a, b = (d - d.mean(0) - d.mean(1)[:, None] + d.mean() for d in (squareform(pdist(s[:, None])) for s in samples))
    expected = np.sqrt((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))
    assert mcm.brownian_correlations(lab)[0, 0, 11].item() == pytest.approx(expected, rel=1e-3)  # of L and a


def test_a_track_is_as_near_as_its_nearest_mode(picture):
    model, (front, back, other) = reid_zoo.load("mcm"), (picture(seed=n) for n in range(3))
    track, crops = model.embed_tracks([[front] * 5 + [back] * 2]), model.embed([back, other])
    near, far = model.distance(track, crops)[0]
    assert near < 0.01 < 0.5 < far


def test_axes_divide_the_figure(figure):
    rgb, mask = figure
    assert find_axes(converted(rgb, "hsv"), mask) == AXES


def test_histograms_weigh_the_foreground_near_the_axis(figure):
    rgb, mask = figure
    rgb[20:70, 12:20] = rgb[20:70, 36:44] = (0.1, 0.9, 0.1)  # half of the top, at its sides
    histogram = weighted_histograms(rgb, mask, AXES, "hsv")
    red, green = histogram[[0, 5]]
    assert (histogram.sum(), red + green) == pytest.approx((1, 1 / 6))
    assert red > 1.3 * green
    sets = torch.tensor([[[0.5, 0.5], [0, 0]], [[1, 0], [0.1, 0.9]]])
    nearest = nearest_histograms(sets[:1], sets)[0, 0]
    assert nearest.tolist() == pytest.approx([0, (1 - 0.05**0.5 - 0.45**0.5) ** 0.5], abs=1e-3)


def test_a_stable_region_is_found_where_it_is(figure):
    rgb, mask = figure
    rgb[30:44, 20:30] = (0.9, 0.9, 0.1)
    regions = stable_regions(rgb + np.random.default_rng(0).uniform(0, 0.02, rgb.shape), mask, AXES)
    yellow = np.linalg.norm(regions.colours - (0.9, 0.9, 0.1), axis=1).argmin()
    assert regions.centres[yellow] == pytest.approx((24.5, 36.5), abs=1)
    assert regions.spreads[yellow, 1, 1] > regions.spreads[yellow, 0, 0]
    assert mask[tuple(regions.centres.round().astype(int).T[::-1])].all()


def test_region_matching_equals_a_worked_case():
    def regions(*rows):
        return [[1, 0, y, colour, 0, 0] for y, colour in rows] + [[0] * 6] * (2 - len(rows))

    gallery = torch.tensor([regions((0.1, 0.2), (0.9, 0.9)), regions((0.4, 0.1)), regions()])
    distances = region_distances(torch.tensor([regions((0.0, 0.0))]), gallery)
    assert distances[0].tolist() == pytest.approx([0.4 * 0.25 + 0.6, 0.4 + 0.6 * 0.5, 1], abs=1e-3)


def test_only_texture_gives_patches(figure):
    rgb, mask = figure
    assert not len(recurrent_patches(rgb, rgb[..., :1], mask, AXES).corners)
    stripes = 0.5 + 0.3 * np.sin(np.arange(128))[:, None, None] + np.random.default_rng(0).normal(0, 0.03, rgb.shape)
    stripes = stripes.clip(0, 1).astype(np.float32)
    patches = recurrent_patches(stripes, stripes[..., :1], mask, AXES)
    assert len(patches.corners)
    assert patches.histograms.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"descriptors": ["wh"], "colour_space": "lab"},
        {"descriptors": ["mscr"], "colour_space": "rgb", "pattern": 5},
        {"descriptors": ["wh", "rhsp"], "colour_space": "hsv"},
    ],
)
def test_sdalf_finds_people_in_the_same_clothes(sdalf, options):
    model = reid_zoo.load(SDALF.around(sdalf.pose, **options).save_pretrained("variant"))
    report = reid_zoo.evaluate(model, Synthetic(people=8, frames=2))["protocols"]
    assert report["same-clothes"]["rank1"] > 0.7  # chance is 0.1
    assert report["general-tracks"]["rank1"] > 0.7


@pytest.mark.parametrize("name", ["lomo", "mcm", "sdalf"])
def test_flat_images_and_one_frame_tracks_give_finite_distances(name, picture):
    model = reid_zoo.load(name)
    flat = [np.full((40, 20, 3), shade, np.uint8) for shade in (0, 128, 255)]
    embeddings = model.embed_tracks([flat[:1], flat, flat[1:2] * 5, [picture()]])
    assert model.distance(embeddings, embeddings).isfinite().all()
    assert model.distance(embeddings[:0], embeddings).shape == (0, 4)


def test_your_own_masks(sdalf, figure):
    rgb, mask = figure
    crop = (255 * rgb).astype(np.uint8)
    forms = [mask, 255 * mask.astype(np.uint8), torch.from_numpy(mask).float(), ~mask, 0 * mask, np.ones((8, 4))]
    rows = sdalf.embed([crop] * len(forms), masks=forms)
    assert rows.isfinite().all()
    assert [torch.equal(row, rows[0]) for row in rows[1:4]] == [True, True, False]
    assert torch.equal(rows[4], rows[5])  # an empty mask counts as the whole crop
    with pytest.raises(ValueError, match="a mask for each"):
        sdalf.embed([crop], masks=forms)
    assert len(sdalf.picture(crop, mask).getcolors(2**24)) > 10


def test_sdalf_under_the_trainer(cli):
    options = ["--config=sdalf", "--data=synthetic", "--data.people=8", "--data.frames=2", "--model.descriptors=[wh]"]
    assert "test/mAP" in cli("test", *options).err
    cli("fit", *options)
    model = reid_zoo.load("runs/sdalf-synthetic/version_1/model")
    assert (model.arguments()["descriptors"], model.record.trained_on) == (["wh"], [])
