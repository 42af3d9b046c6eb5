"""How well `pose` tells front, side and back on VIPeR, how fast it runs, and what it adds to CVSL's time.

python -m benchmarks.accuracy.pose [MODEL]
"""

import sys
import time
from pathlib import Path

import torch

import reid_zoo
from reid_zoo.data.benchmarks import VIPeR
from reid_zoo.io.images import find_images

VIEWPOINTS = {"0": 0, "90": 1, "180": 2}


def seconds(model, paths):
    model(paths[:4])
    start = time.perf_counter()
    model(paths)
    return time.perf_counter() - start


def main(name="pose"):
    pose, paths = reid_zoo.load(name, device="cpu"), find_images(VIPeR().folder)
    angles = {path: Path(path).stem.split("_")[1] for path in paths}
    known = [path for path in paths if angles[path] in VIEWPOINTS]
    right = pose.estimate(known).viewpoint == torch.tensor([VIEWPOINTS[angles[path]] for path in known])
    print(f"Viewpoint: {right.float().mean():.1%} of {len(known)} crops")
    print(f"Speed: {len(paths) / seconds(pose.estimate, paths):.0f} crops a second, from files")

    cvsl = reid_zoo.load("cvsl-ltcc", pretrained=False, device="cpu")
    times = [[seconds(model.embed, paths[:32]) for model in (cvsl, cvsl.appearance)] for _ in range(3)]
    whole, appearance = map(min, zip(*times, strict=True))
    print(f"At 384 x 192, pose, shape and fusion add {whole / appearance - 1:.0%} to the ResNet-50's time")


if __name__ == "__main__":
    main(*sys.argv[1:])
