"""How fast the package starts, and the time and peak memory of each command that reads images, at two sizes.

The small runs use the default model. In the large ones a tiny network with random weights stands in, since the
default's embedding would hide what each command adds. The images are links to Market-1501's, over and over.

python -m benchmarks.speed.commands [COUNT...]
"""

import contextlib
import os
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.speed.timing import process, row
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

STARTS = (("-c", "import reid_zoo"), ("-m", "reid_zoo", "list"), ("-m", "reid_zoo", "--help"))
TINY = "test_resnet.r160_in1k"
COMMANDS = (
    "embed site -m {model}",
    "compare site/0 site/1 -m {model}",
    "search query.jpg people -m {model}",
    "adapt site -m {model} -o adapted",
    "calibrate --root people -m {model} -o calibrated",
    "evaluate {model} --data folder --root people --test-fraction 1",
    "keypoints site",
    "fit --config {recipe} --data folder --data.root people --data.test_fraction 0 --trainer.max_epochs 1",
)
# Done in a process of its own, because a command's peak memory includes that of the process which starts it.
PREPARE = f"""
from reid_zoo.data.benchmarks import Market1501
from reid_zoo.models.ide.network import IDE
IDE("{TINY}", (32, 16)).save_pretrained("tiny")
print(*(sample.path for sample in Market1501().current.train), sep="\\n")
"""


def lay_out(count, sources):
    """People with up to ten frames in each of two cameras, by person and by camera."""
    frames = 1 if count < 1000 else 10
    Path("query.jpg").symlink_to(sources[0])
    for number, source in zip(range(count), cycle(sources)):
        person, camera = divmod(number // frames, 2)
        for folder in (Path(f"people/{person}/{camera}"), Path(f"site/{camera}/{person}")):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.jpg").symlink_to(source)


def main(*counts):
    for start in STARTS:
        row(" ".join(start), f"{min(process(*start)[0] for _ in range(5)):.2f} s")
    for count in map(int, counts or (10, 100_000)):
        names = {"model": DEFAULT_MODEL, "recipe": "dinov2-folder"}
        if count > 1000:
            tiny = f"--model.backbone {TINY} --model.input_size [32,16] --model.pretrained false"
            names = {"model": "tiny", "recipe": f"ide-synthetic {tiny} --data.people_per_batch 64"}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ["REID_ZOO_CACHE"] = f"{folder}/cache"
            lay_out(count, process("-c", PREPARE)[2].splitlines())
            for command in COMMANDS:
                if count < 100 and command.startswith("calibrate"):  # which refuses so few pairs
                    continue
                taken, memory, _ = process("-m", "reid_zoo", *command.format(**names).split())
                row(command.split()[0], f"{count:,} images", f"{taken:.1f} s", f"{memory:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
