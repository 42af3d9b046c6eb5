"""`adapt` on sites where most people pass one camera once, beside no adaptation and subtracting each camera's mean.

python -m benchmarks.accuracy.adaptation_passers_by [MODEL...]

Sites are drawn from the training people of VIPeR's split 0 and from half of Market-1501's test people. They are scored
on the other people, and on their own crops where some people were seen twice. Each crop is sought in the other cameras.
"Tinted" is VIPeR with one camera made warm and bright, and the other cold, dark and blurred.
"""

import random
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance

import reid_zoo
from benchmarks.accuracy.identification_rates import rates
from reid_zoo.adaptation.norms import batch_norms
from reid_zoo.data.benchmarks import Market1501, VIPeR
from reid_zoo.data.samples import grouped, partition, people_in, samples_in, shuffled
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

SEEDS = 5
TINTS = {"a": ((1.1, 1, 0.75), 0.8, 1), "b": ((0.8, 0.95, 1.1), 1.3, 0.55)}  # gains, gamma, scale
SITES = [  # data, crops in each camera, and how many people are seen twice
    ("VIPeR", {"a": 25, "b": 25}, 0),
    ("VIPeR", {"a": 25, "b": 25}, 8),
    ("VIPeR", {"a": 25, "b": 250}, 8),
    ("VIPeR", {"a": 150, "b": 150}, 0),
    ("VIPeR", {"a": 150, "b": 150}, 15),
    ("VIPeR", {"a": 150, "b": 150}, 45),
    ("VIPeR", {"a": 150, "b": 150}, 150),
    ("Tinted", {"a": 25, "b": 25}, 0),
    ("Tinted", {"a": 100, "b": 200}, 30),
    ("Market-1501", dict.fromkeys("123456", 25), 0),
    ("Market-1501", dict.fromkeys("123456", 60), 40),
    ("Market-1501", {"1": 150, "3": 150}, 15),
]


def tinted(sample, folder):
    gains, gamma, scale = TINTS[sample.camera]
    pixels = (np.asarray(Image.open(sample.path).convert("RGB")) / 255 * gains).clip(0, 1) ** gamma
    image = ImageEnhance.Color(Image.fromarray((255 * pixels).astype(np.uint8))).enhance(0.7)
    path = f"{folder}/{sample.person}{sample.camera}.png"
    image.resize([round(scale * side) for side in image.size]).save(path)
    return sample._replace(path=path)


def halves(folder):
    """For each set, the crops that sites are drawn from, and those of other people."""
    split, market = VIPeR().current, Market1501().current.protocols[0].query
    viper = split.train, list(dict.fromkeys(samples_in(split.protocols)))
    return {
        "VIPeR": viper,
        "Tinted": [[tinted(sample, folder) for sample in half] for half in viper],
        "Market-1501": partition(market, shuffled(people_in(market), 0)[:450]),
    }


def drawn(samples, sizes, twice, seed):
    """Each person goes to the cameras that saw them and have most room left."""
    people, room, site = list(grouped(samples, lambda sample: sample.person).values()), dict(sizes), []
    random.Random(seed).shuffle(people)
    for crops in people:
        wanted = sorted((crop for crop in crops if room.get(crop.camera)), key=lambda crop: -room[crop.camera])
        chosen = wanted[: 2 if twice else 1]
        twice -= len(chosen) == 2
        for crop in chosen:
            room[crop.camera] -= 1
        site += chosen
    return site


def mean_precision(rows, samples):
    """NaN if nobody was seen twice."""
    people, cameras = (np.array([getattr(sample, field) for sample in samples]) for field in ("person", "camera"))
    total = queries = 0
    for camera in set(cameras):
        others = cameras != camera
        sought = ~others & np.isin(people, people[others])
        if count := sought.sum():
            total += (
                count
                * reid_zoo.score(rows[sought], rows[others], query_ids=people[sought], gallery_ids=people[others]).mAP
            )
            queries += count
    return total / queries if queries else np.nan


def measured(model, known, site, others):
    """mAP of the three ways on other people and on the site; then found and strangers named, before and after."""
    with tempfile.TemporaryDirectory() as folder:
        for number, sample in enumerate(site):
            Path(folder, sample.camera).mkdir(exist_ok=True)
            shutil.copy(sample.path, Path(folder, sample.camera, f"{number}{Path(sample.path).suffix}"))
        adapted = model.adapt(folder)
    samples = [*site, *others]
    plain = torch.stack([known[sample.path] for sample in samples])
    centred, after = torch.empty_like(plain), torch.empty_like(plain)
    for camera, rows in grouped(range(len(samples)), lambda row: samples[row].camera).items():
        centred[rows] = F.normalize(plain[rows] - plain[[row for row in rows if row < len(site)]].mean(dim=0))
        view = adapted.for_camera(camera)
        # Without batch norm the network is unchanged, so its embeddings serve again.
        after[rows] = view.embed([samples[r].path for r in rows]) if batch_norms(view) else view.corrected(plain[rows])
    new, own = slice(len(site), None), slice(len(site))
    scores = [mean_precision(rows[part], samples[part]) for part in (new, own) for rows in (plain, centred, after)]
    for one, rows in ((model, plain), (adapted, after)):
        scores += rates(
            one, [(s.person, s.camera, row[None]) for s, row in zip(others, rows[new], strict=True)], 10, trials=3
        )
    return scores


def report(model, sets, sites=SITES, seeds=SEEDS):
    paths = [sample.path for both in sets.values() for half in both for sample in half]
    known = dict(zip(paths, model.embed(paths), strict=True))
    for name, sizes, twice in sites:
        samples, others = sets[name]
        others = [sample for sample in others if sample.camera in sizes]
        runs = 100 * np.array([measured(model, known, drawn(samples, sizes, twice, n), others) for n in range(seeds)])
        means, cells = runs.mean(axis=0), []
        for label, first in (("other people", 0), ("own crops", 3))[: 2 if twice else 1]:
            lead = runs[:, first + 2] - runs[:, first : first + 2].max(axis=1)
            three = "none {:.1f}, means {:.1f}, adapt {:.1f}".format(*means[first:])
            cells.append(f"{label}: {three}, worst lead {lead.min():+.1f}")
        cells.append("found {0:.0f} → {2:.0f} | strangers {1:.1f} → {3:.1f}".format(*means[6:]))
        print(model.title, name, f"{list(sizes.values())}, {twice} twice", *cells, sep=" | ", flush=True)


def main(*names):
    with tempfile.TemporaryDirectory() as folder:
        sets = halves(folder)
        for name in names or [DEFAULT_MODEL]:
            report(reid_zoo.load(name), sets)


if __name__ == "__main__":
    main(*sys.argv[1:])
