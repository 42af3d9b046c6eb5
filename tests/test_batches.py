"""Sampling, augmentation and losses."""

import random
from collections import Counter

import numpy as np
import pytest
import torch

from reid_zoo.data.augment import GREY, Augmentation
from reid_zoo.data.loaders import ImageLoader, TrainBatch
from reid_zoo.data.sampler import IdentitySampler
from reid_zoo.data.samples import Sample
from reid_zoo.training.losses import triplet_loss
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.proxies import CameraProxies
from reid_zoo.training.whitening import WithinPersonScatter


def people_with(counts):
    return [Sample(f"{p}/{n}", str(p), str(n % 4)) for p, count in enumerate(counts) for n in range(count)]


def group_sizes(samples, batch):
    return list(Counter(samples[row].person for row in batch).values())


def test_uneven_people_fill_every_batch():
    samples = people_with([1, 2, 5, 9, 40])
    batches = list(IdentitySampler(samples, 4, 4))
    assert [group_sizes(samples, batch) for batch in batches] == [[4] * 4] * 4


def test_few_people_give_a_smaller_batch():
    samples = people_with([5, 5, 5])
    assert [group_sizes(samples, batch) for batch in IdentitySampler(samples, 16, 4)] == [[4] * 3] * 2


@pytest.mark.parametrize("seed", range(10))
def test_processes_share_an_epoch_in_whole_groups(seed):
    rng = random.Random(seed)
    samples = people_with([rng.randint(1, 30) for _ in range(rng.randint(6, 40))])
    people, images, world = rng.randint(2, 6), rng.randint(1, 5), rng.randint(2, 3)
    samplers = [IdentitySampler(samples, people, images, seed=seed, rank=r, world_size=world) for r in range(world)]
    shards = [list(sampler) for sampler in samplers]
    assert {len(shard) for shard in shards} == {len(samplers[0])}
    assert all(group_sizes(samples, batch) == [images] * people for shard in shards for batch in shard)
    alone = list(IdentitySampler(samples, people, images, seed=seed))
    assert [batch for step in zip(*shards, strict=True) for batch in step][: len(alone)] == alone


def test_an_epoch_covers_the_images_and_mixes_cameras():
    samples = people_with([16] * 40)
    sampler = IdentitySampler(samples, 8, 4)
    first = list(sampler)
    assert len({row for batch in first for row in batch}) > 0.9 * len(samples)
    assert all(len({samples[row].camera for row in batch[:4]}) == 4 for batch in first)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


@pytest.mark.parametrize(("images", "world"), [(18, 2), (19, 3), (2, 3)])
def test_evaluation_shards_cover_everything_in_equal_steps(images, world):
    loaders = [ImageLoader(["x"] * images, (8, 8), 3, rank, world) for rank in range(world)]
    assert len({len(loader) for loader in loaders}) == 1
    assert set(torch.cat([rows for loader in loaders for rows in loader.rows]).tolist()) == set(range(images))


@pytest.fixture
def images():
    return torch.randint(0, 256, (64, 3, 32, 16), dtype=torch.uint8)


def test_flips_are_exact_and_drawn_for_each_image(images):
    changed = Augmentation(shift=0)(images).round()
    kept, mirrored = ((changed == original).flatten(1).all(1) for original in (images, images.flip(3)))
    assert (kept ^ mirrored).all()
    assert 16 < kept.sum() < 48


def test_shifts_move_whole_pixels_even_under_autocast():
    dots = torch.zeros(64, 3, 384, 16, dtype=torch.uint8)
    dots[:, :, 300, 8] = 255
    with torch.autocast("cpu"):
        moved = Augmentation(flip=0, shift=0.1)(dots)[:, 0]
    _, rows, columns = (moved > 254).nonzero().T
    assert len(rows) == 64
    assert 20 < (rows - 300).abs().max() <= 38
    assert (columns - 8).abs().max() <= 2


def test_erasing_paints_one_rectangle(images):
    painted = (Augmentation(flip=0, shift=0, erase=1)(images) == GREY).all(1)
    assert torch.equal(painted, painted.any(2, keepdim=True) & painted.any(1, keepdim=True))
    assert 0 < painted.float().mean((1, 2)).min() <= painted.float().mean((1, 2)).max() < 0.46


def test_augmentation_keeps_the_range_and_its_input(images):
    original = images.clone()
    changed = Augmentation(zoom=0.2, brightness=0.5, contrast=0.5, erase=0.5)(images)
    assert changed.shape == images.shape
    assert 0 <= changed.min() <= changed.max() <= 255
    assert torch.equal(images, original)


def test_changes_of_light_and_sharpness_fall_on_their_share_of_images(images):
    many = images.repeat(400 // len(images), 1, 1, 1)
    for options in ({"saturation": 0.5, "brightness": 0.5, "relight": 0.3}, {"blur": 0.3}):
        changed = (Augmentation(flip=0, shift=0, **options)(many) - many).abs().amax(dim=(1, 2, 3)) > 0.1
        assert changed.float().mean() == pytest.approx(0.3, abs=0.07)


def test_proxy_loss_on_a_worked_case():
    samples = [Sample("", person, camera) for person, camera in ("ax", "ay", "bx", "cx")]
    proxies, features = CameraProxies(2, samples), torch.tensor([[1.0, 0], [0, 1], [0.6, 0.8]])
    batch = TrainBatch(None, torch.tensor([0, 0, 1]), None, None, torch.arange(3))
    # Each crop becomes its own proxy, and c has none yet. Pairs are (own cosine, the others' cosines).
    cases = [[(1, [0.6]), (0, [0.6])], [(0, [0.8]), (1, [0.8])], [(1, [0.6, 0.8])]]
    losses = [np.mean([np.log1p(np.exp((np.array(o) - own) / 0.05).sum()) for own, o in crop]) for crop in cases]
    assert proxies(features, batch).item() == pytest.approx(np.mean(losses), rel=1e-5)


def test_triplet_loss_on_a_worked_case():
    features, people = torch.tensor([[0.0], [2], [3], [7]]), torch.tensor([0, 0, 1, 1])
    gaps = torch.tensor([2.0 - 3, 2 - 1, 4 - 1, 4 - 5])
    assert triplet_loss(features, people, 0.5).item() == pytest.approx((1.5 + 3.5) / 4)
    assert triplet_loss(features, people).item() == pytest.approx(gaps.exp().log1p().mean().item())


@pytest.mark.parametrize("margin", [None, 0.3])
def test_triplet_loss_is_finite_on_large_equal_half_features(margin):
    features = (300 * torch.randn(8, 64)).half()
    features[1] = features[2] = features[0]
    features.requires_grad_()
    with torch.autocast("cpu", torch.float16):
        loss = triplet_loss(features, torch.arange(8) // 2, margin)
    loss.backward()
    assert loss.isfinite()
    assert features.grad.isfinite().all()


def test_schedules():
    assert [Optimization(warmup=0.2).rate(t) for t in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    assert [Optimization(warmup=0, drops=(0.4, 0.8)).rate(t) for t in (0, 0.5, 0.9)] == pytest.approx([1, 0.1, 0.01])


def test_whitening_shrinks_only_what_varies_within_a_person():
    variation = WithinPersonScatter(2)
    torch.testing.assert_close(variation.whitening(1), torch.eye(2))
    variation(torch.tensor([[1.0, 5], [-1, 5], [4, -9], [2, -9]]), torch.tensor([0, 0, 1, 1]))
    torch.testing.assert_close(variation.whitening(1.5), torch.diag(torch.tensor([0.5, 1])))
