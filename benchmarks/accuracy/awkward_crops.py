"""VIPeR with its queries boxed as detectors really box people, and its gallery as it is.

python -m benchmarks.accuracy.awkward_crops [--training-people] MODEL...

It ranks camera a against camera b among the test people of split 0, or with the flag among its training people, on whom
recipes may be chosen. VIPeR's crops have no surroundings, so a larger box is filled with the crop's edge or with black.
"Strangers named" is of `identify` among ten names, with both sides altered.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from skimage.transform import rotate

import reid_zoo
from benchmarks.accuracy.identification_rates import rates
from reid_zoo.data.benchmarks import VIPeR
from reid_zoo.data.samples import samples_in
from reid_zoo.io.images import read_image


def tilted(crop, degrees, fill):
    return rotate(crop, degrees, resize=True, mode=fill, preserve_range=True).round().astype(np.uint8)


def padded(crop, height, width, fill):
    """To a box whose sides are given in the crop's own."""
    rows, columns = (round(side * (factor - 1) / 2) for side, factor in zip(crop.shape, (height, width), strict=False))
    return np.pad(crop, ((rows, rows), (columns, columns), (0, 0)), fill)


ALTERATIONS = {
    "plain": lambda crop: crop,
    "tilted 30 degrees, edge": partial(tilted, degrees=30, fill="edge"),
    "tilted 30 degrees, black": partial(tilted, degrees=-30, fill="constant"),
    "upper half": lambda crop: crop[: len(crop) // 2],
    "loose, edge": partial(padded, height=4 / 3, width=2, fill="edge"),
    "loose, black": partial(padded, height=4 / 3, width=2, fill="constant"),
    "on its side": lambda crop: np.rot90(crop).copy(),
    "upside down": lambda crop: np.rot90(crop, 2).copy(),
    "square of twice the height": partial(padded, height=2, width=2 * 128 / 48, fill="edge"),
}
BOTH_SIDES = ("plain", "upper half", "upside down")


def report(model, samples, alterations=tuple(ALTERATIONS)):
    queries, gallery = ([np.asarray(read_image(s.path)) for s in samples if s.camera == camera] for camera in "ab")
    people, known = range(len(queries)), model.embed(gallery)
    for name in alterations:
        rows = model.embed(list(map(ALTERATIONS[name], queries)))
        scores = reid_zoo.score(rows, known, query_ids=people, gallery_ids=people)
        line = f"{model.title} | {name} | mAP {scores.mAP:.1%} | nobody {model.shows_nobody(rows).float().mean():.1%}"
        if name in BOTH_SIDES and model.threshold is not None:
            sides = {"a": rows, "b": model.embed(list(map(ALTERATIONS[name], gallery)))}
            found, named = rates(model, [(str(n), c, side[[n]]) for c, side in sides.items() for n in people], 10)
            line += f" | found {found:.0%} | strangers named {named:.1%}"
        yield line


def main(*arguments):
    split, background = VIPeR().current, Path(os.environ["REID_ZOO_DATA"], "nobody-test")
    samples = split.train if "--training-people" in arguments else list(samples_in(split.protocols[:1]))
    for model in (reid_zoo.load(name) for name in arguments if not name.startswith("--")):
        for line in report(model, samples):
            print(line, flush=True)
        if model.marks_nobody and background.is_dir():
            print(
                f"{model.title} | background | nobody {model.shows_nobody(model.embed(background)).float().mean():.1%}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
