"""Adaptation without labels."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import reid_zoo
from reid_zoo.adaptation.norms import read_statistics
from reid_zoo.adaptation.pairing import likely_pairs
from reid_zoo.data.benchmarks import PeopleFolders, Synthetic
from reid_zoo.matching.clusters import Clusters, cluster
from reid_zoo.models.ide.network import IDE

CASTS = {"door": (1, 0.6, 0.4), "hall": (0.4, 0.6, 1)}


@pytest.fixture
def seen(picture):
    """Person `seed` in a camera's light."""

    def make(seed, camera, path=None):
        image = Image.fromarray((np.asarray(picture(seed=seed)) * CASTS[camera]).astype(np.uint8))
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
        return image

    return make


@pytest.fixture
def site(seen):
    for person, camera in product(range(100, 160), CASTS):
        seen(person, camera, f"site/{camera}/{person}.png")
    return Path("site")


def mean_precision(model, seen, told):
    door, hall = (model.embed([seen(n, c) for n in range(40)], camera=c if told else None) for c in CASTS)
    return reid_zoo.score(door, hall, query_ids=range(40), gallery_ids=range(40)).mAP


@pytest.mark.parametrize("backbone", ["test_resnet.r160_in1k", "test_vit.r160_in1k", "test_convnext.r160_in1k"])
def test_adapting_removes_a_cameras_cast_and_survives_saving(backbone, site, seen):
    model = IDE(backbone, (64, 32), bn_neck=False).eval()
    before = mean_precision(model, seen, told=False)
    adapted = model.adapt(site)
    assert mean_precision(adapted, seen, told=True) > before + 0.2
    assert mean_precision(model, seen, told=False) == before
    loaded, crop = reid_zoo.load(adapted.save_pretrained("adapted")), seen(0, "door")
    for camera in (*CASTS, None):
        torch.testing.assert_close(loaded.embed(crop, camera=camera), adapted.embed(crop, camera=camera))
    mixed = loaded.embed([crop] * 3, camera=["hall", None, "hall"])
    torch.testing.assert_close(mixed[1:], torch.cat([loaded.embed(crop), loaded.embed(crop, camera="hall")]))
    assert 0 < loaded.threshold < 2


@pytest.mark.parametrize("crops", [1, 10, 60])
def test_one_camera_does_no_harm_however_few_its_crops(crops):
    data, model = Synthetic(people=10, frames=2), reid_zoo.load()
    Path("site/0").mkdir(parents=True)
    for sample in data.current.train[:crops]:
        Path("site/0", Path(sample.path).name).symlink_to(sample.path)
    data.splits[0].protocols[:] = [p for p in data.test_protocols() if p.name == "same-clothes"]
    before, after = (reid_zoo.evaluate(m, data) for m in (model, model.adapt("site")))
    assert after["mAP"] > before["mAP"] - 0.01
    assert not after["transductive"]


@pytest.mark.parametrize("shared", [0, 20, 60, 200])
def test_look_alikes_are_not_counted_as_pairs(shared):
    torch.manual_seed(0)
    people = torch.randn(400, 64)
    seen = F.normalize(torch.cat([people[:200], people[200 - shared : 400 - shared]]) + 0.7 * torch.randn(400, 64))
    pairs, probabilities = likely_pairs(seen, torch.arange(400) // 200)
    true = pairs[:, 1] - pairs[:, 0] == shared
    assert probabilities[true].sum() >= 0.7 * shared
    assert probabilities[~true].sum() < 5 + 0.25 * shared


def test_layer_norm_is_left_alone(site):
    model = IDE("test_vit.r160_in1k", (64, 32), bn_neck=False).eval()
    assert (model.adapt(site).camera_statistics == read_statistics(model)).all()


@pytest.mark.parametrize("foreign", [False, True])
def test_batch_norm_is_fitted_only_to_cameras_that_are_foreign_to_the_model(foreign, site, seen):
    model = IDE("test_resnet.r160_in1k", (64, 32)).eval()
    if not foreign:  # as if it had been trained on one camera, of which the site has two
        for person in range(100, 160):
            seen(person + 100, "door", site / f"hall/{person}.png")
        for layer in model.modules():
            layer.momentum = 1
        model.train()(next(model.batches([seen(person, "door") for person in range(100)], 100)))
    assert (model.eval().adapt(site).camera_statistics != read_statistics(model)).any() == foreign


def test_the_commands_take_cameras_from_folders(cli, model, site):
    cli("adapt", site, "-m", model.save_pretrained("base"))
    adapted = reid_zoo.load("ide-adapted")
    cli("embed", site, "-m", "ide-adapted")
    np.testing.assert_allclose(
        np.load("embeddings.npz")["embeddings"][60:], adapted.embed(site / "hall", camera="hall")
    )
    assert "door, hall" in cli("embed", site, "-m", "ide-adapted", "--camera=yard", "-o", "x.npz", fails=True).err
    assert "already exists" in cli("adapt", site, "-m", "base", fails=True).err
    assert "no camera's folder" in cli("adapt", site / "door", "-m", "base", "-o", "x", fails=True).err
    assert "deep models" in cli("adapt", site, "-m", "lomo", fails=True).err
    with pytest.raises(ValueError, match="`adapt` makes one"):
        model.embed(site, camera="door")
    gallery = reid_zoo.Gallery(adapted)
    gallery.add("ada", site)
    assert gallery.search(adapted.embed(site / "door/100.png", camera="door"))[0][0].distance < 1e-4


def test_a_score_on_the_crops_adapted_to_is_transductive(cli, model, site):
    for file in site.glob("*/*.png"):
        Path("people", file.stem, file.parent.name).mkdir(parents=True)
        Path("people", file.stem, file.parent.name, "0.png").write_bytes(file.read_bytes())
    assert reid_zoo.evaluate(model.adapt(site), PeopleFolders("people"))["transductive"]


class Colours(torch.nn.Module):
    """Embeds a crop of `crowd` as the vector that it was painted from."""

    def forward(self, pixels):
        return pixels.flatten(1)


@pytest.fixture
def crowd():
    """Paints person `p` in camera `c`: who they are, the camera's mark, and noise."""
    rng = np.random.default_rng(0)
    people, cameras = rng.normal(size=(200, 8, 8, 3)), 0.6 * rng.normal(size=(3, 8, 8, 3))
    return lambda p, c: (128 + 20 * (people[p] + cameras[c] + rng.normal(size=(8, 8, 3)))).clip(0, 255).astype(np.uint8)


SITES = {  # person, camera and folder of each crop
    "one crop each": [(p, c, "") for p in range(35) for c in range(3)],
    "broken tracks": [(p, c, f"{p}-{n // 3}") for p in range(35) for c in range(3) for n in range(9)],
    "five regulars": [(p, c, "") for p in range(5) for c in range(3) for _ in range(40)],
    "one camera": [(p, 0, "") for p in range(35) for _ in range(3)],
    "two cameras nearly empty": [(p, 0, "") for p in range(35) for _ in range(3)]
    + [(p, c, "") for p in range(3) for c in (1, 2)],
    "one camera sees two people": [
        (p, c, f"{p}") for p in range(35) for c in range(3) if c < 2 or p < 2 for _ in range(5)
    ],
    "nobody in common": [(p, p % 3, f"{p}") for p in range(36) for _ in range(5)],
}


def calibrated_on(paint):
    model = reid_zoo.wrap(Colours(), (8, 8), mean=(128 / 255,) * 3, std=(1,) * 3)
    for person, camera, frame in product(range(100, 150), range(3), range(2)):
        Path(f"labelled/{person}/{camera}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(paint(person, camera)).save(f"labelled/{person}/{camera}/{frame}.png")
    reid_zoo.calibrate(model, PeopleFolders("labelled"))
    return model


@pytest.mark.parametrize("name", SITES)
def test_no_site_ends_up_worse(name, crowd):
    model = calibrated_on(crowd)
    for number, (person, camera, track) in enumerate(SITES[name]):
        Path(f"site/{camera}/{track}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(crowd(person, camera)).save(f"site/{camera}/{track}/{number}.png")
    crops = [[crowd(person, camera) for person in range(40, 100) for _ in range(5)] for camera in range(3)]
    ids, results = np.arange(300) // 5, []
    for one in (model, model.adapt("site")):
        rows = [one.embed(own, camera=str(c) if str(c) in one.cameras else None) for c, own in enumerate(crops)]
        gallery, others = reid_zoo.Gallery(one), torch.cat([rows[0][:50], rows[1][:50]])
        gallery.add(list(map(str, range(10))), rows[2][:50:5])
        found = np.mean(np.array(gallery.identify(others)) == np.tile(ids[:50], 2).astype(str))
        named = np.mean(np.array(gallery.identify(torch.cat([own[50:] for own in rows]))) != "unknown")
        results.append(
            (reid_zoo.score(rows[0], torch.cat(rows[1:]), query_ids=ids, gallery_ids=np.tile(ids, 2)).mAP, found, named)
        )
    before, after = results
    assert (after[0] >= before[0] - 1e-3, after[1] >= before[1], after[2] <= 0.02) == (True,) * 3, results
    assert (after[1] > before[1]) == (name not in ("five regulars", "one camera", "two cameras nearly empty")), results


def passers_by(cast):
    """Like `crowd`, but people differ in few ways, so some look alike, and a camera marks some crops more."""
    rng = np.random.default_rng(0)
    traits, cameras = rng.normal(size=(2, 48, 192)) / 48**0.5, rng.normal(size=(6, 192))
    people = rng.normal(size=(1000, 48)) @ traits[0]

    def paint(p, c):
        noise = rng.normal(size=(2, 48))
        vector = (
            people[p] + cast * rng.normal(1, 0.3) * cameras[c] + 0.6 * (noise[0] @ traits[0] + noise[1] @ traits[1])
        )
        return (128 + 20 * vector).clip(0, 255).astype(np.uint8).reshape(8, 8, 3)

    return paint


@pytest.mark.parametrize("cast", [0, 0.4, 0.7])
@pytest.mark.parametrize(("sizes", "shared"), [((25, 25), 0), ((25, 200), 8), ((150, 150), 0), ((25,) * 6, 3)])
def test_where_most_people_pass_once_it_is_no_worse_than_nothing_or_camera_means(sizes, shared, cast):
    model, paint = calibrated_on(passers_by(0.2)), passers_by(cast)
    newcomers = iter(range(300, 1000))
    for camera, size in enumerate(sizes):
        Path(f"site/{camera}").mkdir(parents=True)
        for number in range(size):
            person = 200 + number if number < shared and camera < 2 else next(newcomers)
            Image.fromarray(paint(person, camera)).save(f"site/{camera}/{number}.png")
    adapted, scores = model.adapt("site"), []
    crops = {camera: [paint(person, int(camera)) for person in range(200)] for camera in "01"}
    for embed in (
        lambda camera: model.embed(crops[camera]),
        lambda camera: F.normalize(model.embed(crops[camera]) - model.embed(f"site/{camera}").mean(dim=0)),
        lambda camera: adapted.embed(crops[camera], camera=camera),
    ):
        scores.append(reid_zoo.score(*map(embed, "01"), query_ids=range(200), gallery_ids=range(200)).mAP)
    assert scores[2] > max(scores[:2]) - 0.015, scores  # by chance, three of the 200 queries
    assert sum(adapted.record.training["adaptation"]["people"]) > 0.85 * sum(sizes)


def test_folders_of_people_are_not_taken_for_cameras(cli):
    for sample in Synthetic(people=8, frames=2).current.train:
        if sample.outfit == "0":
            Path("people", sample.person).mkdir(parents=True, exist_ok=True)
            Path("people", sample.person, Path(sample.path).name).symlink_to(sample.path)
    assert "shows mostly one person" in cli("adapt", "people", fails=True).err


def test_cameras_come_from_one_level_and_tracks_are_kept_apart(cli, model, seen, site):
    for name, number in (("door", "1"), ("hall", "2")):
        (site / name).rename(site / number)
    adapted = model.adapt(site)
    assert "cameras" not in (adapted.save_pretrained("adapted") / "README.md").read_text().split("## Training")[0]
    for camera, track, frame in product("12", "12", range(2)):
        seen(int(camera + track), "door", f"2/found/{camera}/{track}/{frame}.png")
    files = sorted(map(str, Path("2/found").glob("*/*/*")))
    assert adapted.cameras_in("2/found", files) == list("11112222")
    assert adapted.cameras_in(files[2], files[2:3]) == adapted.cameras_in("2", files[2:3]) == [None]
    assert "Say which camera" in cli("embed", "2/found/1", "-m", "adapted", fails=True).err
    printed = cli("search", files[2], "2/found", "-m", "adapted", "--camera", 1, "--json").out
    matches = json.loads(printed)["queries"][0]["matches"]
    assert (matches[0]["name"], matches[0]["camera"]) == ("1/2", "1")
    assert sorted(match["name"] for match in matches) == ["1/1", "1/2", "2/1", "2/2"]


def test_each_cameras_view_follows_a_new_threshold(model, site):
    adapted = model.adapt(site)
    adapted.for_camera("door")
    adapted.threshold = 0.123
    assert adapted.for_camera("door").threshold == 0.123


def test_adapting_seeds_no_other_generator(model, site, monkeypatch):
    monkeypatch.delattr(torch.cuda, "manual_seed_all")
    state = torch.get_rng_state()
    model.adapt(site)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("seed", range(3))
def test_linking_equals_average_linkage_and_respects_conflicts(seed):
    torch.manual_seed(seed)
    means = F.normalize(torch.randn(12, 16)[torch.randint(12, (300,))] + 0.5 * torch.randn(300, 16))
    wanted = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=0.45).fit_predict(
        means
    )
    assert adjusted_rand_score(cluster(means, 0.55), wanted) > 0.98
    times = torch.randint(60, (300,)).tolist()
    groups = Clusters(means.clone(), [(a, b) for a in range(300) for b in range(a) if times[a] == times[b]])
    groups.link(list(range(300)), 0.55)
    people = torch.from_numpy(groups.owner)
    assert len(set(zip(people.tolist(), times, strict=True))) == 300
    assert len(people.unique()) < 100
    assert len(cluster(means[:0], 0.5)) == 0
