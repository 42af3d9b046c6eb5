"""CVSL's parts on `synthetic`, clothes-changing, over three seeds.

The shipped pose network has only seen photographs, so it is first fine-tuned on the rendered training people.
Concatenation and adaptive fusion train alike, so one run gives both, and each branch on its own.

python -m benchmarks.accuracy.cvsl_ablation [FOLDER]    # keeps its runs there, and goes on where it stopped
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

import reid_zoo
from reid_zoo.cli.main import main as reid_zoo_command
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.io.images import read_image
from reid_zoo.models.cvsl.shape_weight import fit_shape_weight

SEEDS = 0, 1, 2
VARIANTS = {
    "whole": [],
    "no viewpoint losses": ["--model.viewpoint_weight=0"],
    "no limb widths": ["--model.limb_widths=false"],
    "mixed as in the paper": ["--model.width=256"],
}
PEOPLE = {"people": 160, "outfits": 4, "cameras": 2, "frames": 2}
DATA = Synthetic(**PEOPLE)


def fitted(folder, recipe, *options):
    if not any(folder.glob("*/*/model")):
        data = ["--data", "synthetic", *(f"--data.{key}={value}" for key, value in PEOPLE.items())]
        quiet = [f"--trainer.enable_{part}=false" for part in ("checkpointing", "model_summary", "progress_bar")]
        quiet += ["--trainer.limit_val_batches=0", f"--trainer.default_root_dir={folder}"]
        reid_zoo_command(["fit", "--config", recipe, *data, *quiet, *options])
    return next(folder.glob("*/*/model"))


def readings(parts):
    both = torch.cat([parts.appearance, parts.shape], dim=1)
    return {"appearance": parts.appearance, "shape": parts.shape, "concatenation": both, "adaptive": parts.fused}


def mean_ap(queries, items, query, gallery, cameras=lambda samples: [s.camera for s in samples]):
    labels = {}
    for side, samples in (("query", query), ("gallery", gallery)):
        labels |= {f"{side}_ids": [s.person for s in samples], f"{side}_outfits": [s.outfit for s in samples]}
        labels[f"{side}_cameras"] = cameras(samples)
    return 100 * reid_zoo.score(queries, items, **labels, setting="clothes-changing").mAP


def sides(samples):
    """In the place of cameras, they leave only matches that are seen from another side."""
    return DATA.bodies([sample.path for sample in samples]).viewpoint.tolist()


def measured(model):
    protocol = DATA.current.protocols[0]
    samples = protocol.query, protocol.gallery
    crops = np.stack([read_image(sample.path) for sample in protocol.query])
    plain, items = model.inspect(crops), readings(model.inspect([sample.path for sample in protocol.gallery]))
    cut = model.inspect(crops[:, : crops.shape[1] // 2])
    found = {"weight": 100 * plain.shape_weight.mean().item(), "weight, no legs": 100 * cut.shape_weight.mean().item()}
    for name, queries in readings(plain).items():
        found[name] = mean_ap(queries, items[name], *samples)
        found[f"{name}, other side"] = mean_ap(queries, items[name], *samples, sides)
        found[f"{name}, no legs"] = mean_ap(readings(cut)[name], items[name], *samples)
        tracks = F.normalize(queries + items[name])  # a track's two frames
        found[f"{name}, tracks"] = mean_ap(tracks, tracks, protocol.query, protocol.query)
    held_back = DATA.fitting.protocols[0].gallery
    for name, judges in (("same clothes", [s for s in held_back if s.outfit == "0"]), ("trained", DATA.labelled)):
        fit_shape_weight(model, judges)
        found[f"weight, {name}"] = 100 * model.inspect(crops[::10]).shape_weight.mean().item()
    return found


def run(folder, *options):
    if not (file := folder / "scores.json").exists():
        file.write_text(json.dumps(measured(reid_zoo.load(fitted(folder, "cvsl-synthetic", *options)))))


def main(folder="runs/ablation"):
    options = "--model.start_from=pose", "--data.people_per_batch=16", "--data.val_fraction=0", "--trainer.max_epochs=4"
    pose = fitted(Path(folder, "pose"), "pose", *options)
    for variant, options in VARIANTS.items():
        for seed in SEEDS:
            run(Path(folder, variant, str(seed)), f"--model.pose={pose}", f"--seed_everything={seed}", *options)
        runs = [json.loads(Path(folder, variant, str(seed), "scores.json").read_text()) for seed in SEEDS]
        for measure in runs[0]:
            values = [one[measure] for one in runs]
            print(f"{variant} | {measure} | {statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
