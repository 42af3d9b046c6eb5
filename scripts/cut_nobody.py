"""Cut the crops that show nobody, for the recipes on mixed data.

python scripts/cut_nobody.py VOCdevkit/VOC2007 ShanghaiTech/part_B

They go into $REID_ZOO_DATA/pool, which must already hold the crops of people. Those from every tenth picture of VOC go
into $REID_ZOO_DATA/nobody-test instead, and are never trained on.
"""

import os
import random
import sys
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

DATA = Path(os.environ["REID_ZOO_DATA"])
POOL = DATA / "pool"


def save(image, file):
    file.parent.mkdir(exist_ok=True)
    image.save(file, quality=92)


def scenery(voc, rng):
    for number, labels in enumerate(sorted(voc.glob("Annotations/*.xml"))):
        if b"<name>person</name>" in labels.read_bytes():
            continue
        image = Image.open(voc / f"JPEGImages/{labels.stem}.jpg").convert("RGB")
        for count in range(2):
            height = int(image.height * rng.uniform(0.15, 1))
            width = min(image.width, int(height / rng.uniform(1.8, 3.2)))
            x, y = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
            crop = image.crop((x, y, x + width, y + height))
            crop.thumbnail((rng.choice([64, 128, 256]),) * 2, Image.LANCZOS)
            save(
                crop, (POOL / "voc2007-nobody" if number % 10 else DATA / "nobody-test") / f"{labels.stem}_{count}.jpg"
            )


def ground(shanghai, rng):
    """Only heads are labelled, so a box must have none in or above it."""
    for number, file in enumerate(sorted(shanghai.glob("*/images/*.jpg"))):
        image, count = Image.open(file).convert("RGB"), 0
        labels = scipy.io.loadmat(file.parents[1] / f"ground-truth/GT_{file.stem}.mat")
        across, down = labels["image_info"][0, 0][0, 0][0].T
        for _ in range(40):
            height = rng.randint(50, 260)
            width = int(height / rng.uniform(1.8, 3))
            x, y = rng.randint(0, image.width - width), rng.randint(100, image.height - height)
            near = (across > x - 60) & (across < x + width + 60) & (down > y - 330) & (down < y + height + 25)
            if count < 3 and not near.any():
                save(image.crop((x, y, x + width, y + height)), POOL / f"shanghaitech-b-ground/{number}_{count}.jpg")
                count += 1


def slivers(rng):
    files = sorted([*POOL.glob("ccp/*"), *POOL.glob("inria/*"), *sorted(POOL.glob("shanghaitech-b/*"))[:3000]])
    noise = np.random.default_rng(0)
    for number in range(1500):
        image, kind, thickness = Image.open(rng.choice(files)), rng.random(), rng.randint(1, 4)
        x, y = rng.randint(0, image.width - thickness), rng.randint(0, image.height - 6)
        if kind < 0.5:
            crop = image.crop((x, 0, x + thickness, image.height))
        elif kind < 0.65:
            crop = image.crop((0, y, image.width, y + thickness))
        elif kind < 0.72:
            crop = image.crop((x, y, x + thickness, y + rng.randint(1, 6)))
        else:
            shade = rng.choice([*noise.uniform(0, 255, (2, 3)), noise.uniform(0, 255), 0, 255])
            grain = noise.normal(0, rng.choice([0, 0, 3, 15, 80]), (rng.choice([32, 128]), rng.choice([16, 64]), 3))
            crop = Image.fromarray((shade + grain).clip(0, 255).astype(np.uint8))
        save(crop, POOL / f"slivers/{number}.png")


if __name__ == "__main__":
    scenery(Path(sys.argv[1]), random.Random(0))
    ground(Path(sys.argv[2]), random.Random(0))
    slivers(random.Random(0))
