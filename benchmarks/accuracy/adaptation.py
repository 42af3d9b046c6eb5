"""`adapt` on the unlabelled training people of split 0, scored on that split's test people.

python -m benchmarks.accuracy.adaptation [MODEL...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch

import reid_zoo
from reid_zoo.data.benchmarks import WARD, VIPeR
from reid_zoo.data.samples import class_numbers, samples_in, shuffled, tracks_of
from reid_zoo.evaluation.calibration import stranger_distances
from reid_zoo.zoo.catalogue import DEFAULT_MODEL
from reid_zoo.zoo.evaluation import Evaluation


def unlabelled(samples, folder):
    """Tracks and crops under numbers that say nothing of who they show."""
    tracks = {track[0].path: track for track in tracks_of(samples)}
    for number, key in enumerate(shuffled(tracks, 0)):
        for frame, sample in enumerate(tracks[key]):
            name = f"{number}/{frame:03}" if sample.track else f"{number}"
            file = Path(folder, sample.camera, name + Path(sample.path).suffix)
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, file)
    return folder


def measured(model, data):
    evaluation = Evaluation(data)
    evaluation.add_model(model)
    report = evaluation.report()
    line = f"mAP {report['mAP']:.1%} | rank-1 {report['rank1']:.1%}"
    if model.threshold is None:
        return line
    samples = list(dict.fromkeys(samples_in(data.test_protocols())))
    embeddings = torch.stack([evaluation.first[2][sample.path] for sample in samples])
    people, cameras = (torch.tensor(class_numbers([getattr(s, f) for s in samples])) for f in ("person", "camera"))
    passed = (model.distance(embeddings, embeddings) < model.threshold).float()
    matches = passed[(people[:, None] == people) & (cameras[:, None] != cameras)]
    strangers = stranger_distances(passed, people)
    passing = f"{strangers.mean():.2%} of strangers, {matches.mean():.0%} of matches"
    return f"{line} | threshold {model.threshold:.3f} passes {passing}"


def main(*names):
    for name in names or (DEFAULT_MODEL, "ide-market1501"):
        model = reid_zoo.load(name)
        for data in (WARD(), VIPeR()):
            data.splits = data.splits[:1]
            print(f"{name} | {data.name} | before | {measured(model, data)}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                unlabelled(data.current.train, folder)
                start = time.perf_counter()
                adapted = model.adapt(folder)
            seconds = time.perf_counter() - start
            print(f"{name} | {data.name} | adapted in {seconds:.0f} s | {measured(adapted, data)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
