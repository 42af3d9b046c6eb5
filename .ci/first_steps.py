"""Use an installed reid_zoo on rendered people in the working directory, and check what comes out."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import reid_zoo
from reid_zoo.data.scene import Walk, film, scene
from reid_zoo.extras import optional

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def readme() -> None:
    track()
    compare()


def track() -> None:
    """The README's own command, with the default detector. Two people pass both cameras, in opposite orders."""
    for camera, name in enumerate(("door", "hall")):
        walks = [Walk(camera, 0, 2.4, 0, 150), Walk(1 - camera, 1.6, 4, 410, 260)]
        film(Path(f"{name}.mp4"), walks, [frame / 5 for frame in range(20)], camera)
    run(re.findall(r"^reid-zoo (track .*)", README, re.MULTILINE)[0])
    visits = sorted(csv.DictReader(Path("found/visits.csv").read_text().splitlines()), key=lambda v: float(v["start"]))
    door, hall = ([visit["person"] for visit in visits if visit["camera"] == name] for name in ("door", "hall"))
    assert len(door) == len(set(door)) == 2, visits
    assert hall == door[::-1], visits
    Image.fromarray(next(scene([Walk(0, 0, 1, 200, 200)], [0.5]))[0]).save("photo.jpg")
    (result,) = json.loads(run(re.findall(r"^reid-zoo (search photo\S* found)", README, re.MULTILINE)[0] + " --json"))[
        "queries"
    ]
    assert str(result["matches"][0]["person"]) == door[0], result
    assert "data:image/" in Path("found/index.html").read_text(encoding="utf-8")


def compare() -> None:
    """The README's Python example, and the commands that follow it."""
    crop(1, camera=0).save("query.jpg")
    Path("gallery").mkdir()
    for person in range(3):
        crop(person, camera=1).save(f"gallery/{person}.png")
    names: dict = {}
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0], names)
    assert names["model"].distance(names["query"], names["gallery"]).argmin() == 1
    listed = run("list")
    assert all(name in listed for name in (names["model"].title, "dinov2-folder")), listed
    (result,) = json.loads(run("search query.jpg gallery -o found.html --json"))["queries"]
    assert Path(result["matches"][0]["source"]).name == "1.png", result


def extras() -> None:
    """Train with wandb, export the result, and run it in onnxruntime."""
    folders = {f"WANDB_{kind}_DIR": str(Path("wandb-home").absolute()) for kind in ("CACHE", "CONFIG", "DATA")}
    os.environ.update(folders, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    small = "--model.backbone test_resnet.r160_in1k --model.pretrained false --data.people 16 --data.frames 2"
    short = "--data.people_per_batch 4 --trainer.max_epochs 1 --trainer.log_every_n_steps 1"
    run(f"fit --config ide-synthetic {small} {short} --wandb")
    assert b"train/identity" in next(Path("runs").rglob("*.wandb")).read_bytes()
    trained = "runs/ide-synthetic/version_0/model"
    run(f"export {trained} -o model.onnx")
    session, pixels = optional("onnxruntime", "onnx").InferenceSession("model.onnx"), np.array(crop(0, camera=0))
    (exported,) = session.run(None, {"images": pixels.transpose(2, 0, 1)[None]})
    np.testing.assert_allclose(exported, reid_zoo.load(trained, device="cpu").embed(pixels), atol=0.01)
    optional("distributed", "cluster"), optional("transformers", "text")
    optional("ai_edge_litert.interpreter", "blazepose")  # its model is a file that the user brings


def crop(person: int, camera: int) -> Image.Image:
    ((frame, ((_, left, top, width, height),)),) = scene([Walk(person, 0, 1)], [0.5], camera)
    return Image.fromarray(frame[top : top + height, left : left + width])


def run(arguments: str) -> str:
    print("reid-zoo", arguments, flush=True)
    return subprocess.check_output(["reid-zoo", *shlex.split(arguments, comments=True)], text=True)


if __name__ == "__main__":
    assert Path(reid_zoo.__file__).is_relative_to(sys.prefix), f"{reid_zoo.__file__} is not an installed copy."
    {"readme": readme, "extras": extras}[sys.argv[1]]()
