"""Times of the commands and calls that an engineer waits for. Run it on an idle machine.

python -m benchmarks.speed.daily_use
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import reid_zoo
from benchmarks.speed.timing import best_of, seconds
from reid_zoo.data.benchmarks import Market1501

ENTRIES, BLOCK = 1_000_000, 50_000


def command(*arguments):
    line = [sys.executable, "-m", "reid_zoo", *map(str, arguments)]
    print(f"reid-zoo {' '.join(line[3:7])}: {seconds(lambda: subprocess.run(line, check=True)):.1f} s", flush=True)


def gallery_search(model):
    gallery = reid_zoo.Gallery(model)
    for block in range(ENTRIES // BLOCK):
        gallery.add(str(block), F.normalize(torch.randn(BLOCK, model.dimensions)))
    crop = np.zeros((128, 64, 3), np.uint8)
    for name, query in (("an embedding", model.embed(crop)), ("a crop", crop)):
        print(f"{name} against {len(gallery):,}: {best_of(5, lambda query=query: gallery.search(query))[0]:.3f} s")


def boxes(model):
    frame = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    corners = [(50 * n, 20 * n, 50 * n + 80, 20 * n + 200) for n in range(32)]
    crops = [frame[top:bottom, left:right].copy() for left, top, right, bottom in corners]
    for name, work in (
        ("embed", lambda: model.embed(crops)),
        ("embed_boxes", lambda: model.embed_boxes(frame, corners)),
    ):
        print(f"{name}: {1000 * best_of(4, work)[0] / len(crops):.1f} ms a crop")


def main():
    model = reid_zoo.load(device="cpu")
    gallery_search(model)
    boxes(model)
    for name in ("sdalf", "lomo-xqda-viper"):
        command("evaluate", name, "--data", "viper")
    with tempfile.TemporaryDirectory() as folder:
        for sample in Market1501().current.train[:5000]:
            Path(folder, "site", sample.camera).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, Path(folder, "site", sample.camera))
        command("adapt", Path(folder, "site"), "-o", Path(folder, "adapted"))


if __name__ == "__main__":
    main()
