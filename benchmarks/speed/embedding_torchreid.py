"""Files to embeddings, beside torchreid's FeatureExtractor at its best batch size. It has no workers to choose.

Its weights are random, which changes no time. To switch AVX-512 off for both, set ATEN_CPU_CAPABILITY=avx2,
ONEDNN_MAX_CPU_ISA=AVX2, MKL_ENABLE_INSTRUCTIONS=AVX2 and NUMBA_CPU_NAME=haswell, and leave NUMBA_CPU_FEATURES empty.

python -m benchmarks.speed.embedding_torchreid [DEVICE]
"""

import contextlib
import io
import sys
import tempfile
from functools import partial

import torch
from torchreid.reid.models import build_model
from torchreid.reid.utils import FeatureExtractor

import reid_zoo
from benchmarks.speed.timing import best_of, row
from reid_zoo.data.benchmarks import Market1501
from reid_zoo.io.batches import in_batches
from reid_zoo.models.ide.network import IDE

OURS = {"resnet50": "ResNet-50 at 256 x 128", "osnet_x1_0": "dinov2-mixed", "osnet_x0_25": "mini-mixed"}
CROPS = {"resnet50": 64, "osnet_x1_0": 96, "osnet_x0_25": 384}
BATCH_SIZES = {"cpu": (2, 4, 8, 16, 32), "cuda": (32, 128, 512)}


def extractor(network, device):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        torch.save(build_model(network, 1, pretrained=False).state_dict(), f"{folder}/weights.pth")
        return FeatureExtractor(network, f"{folder}/weights.pth", device=device, verbose=False)


def in_steps(extract, paths, batch_size):
    return [extract(batch).cpu() for batch in in_batches(paths, batch_size)]


def ours(name, device):
    if name in reid_zoo.list_models(pretrained=True):
        return reid_zoo.load(name, device=device)
    model = IDE("resnet50.tv_in1k", (256, 128)).to(device).eval()
    model.set_precision("auto")
    return model


def main(device="cpu"):
    gallery = [sample.path for sample in Market1501().test_protocols()[0].gallery]
    row("Ours", "Crops a second", "torchreid", "Crops a second", "Its batch", "Ratio")
    for network, name in OURS.items():
        model, extract = ours(name, device), extractor(network, device)
        paths = gallery[: CROPS[network] * (1 if device == "cpu" else 16)]
        sizes = BATCH_SIZES[device]
        trials = best_of(1, *(partial(in_steps, extract, paths[: max(len(paths) // 3, sizes[-1])], n) for n in sizes))
        size = min(zip(trials, sizes, strict=True))[1]
        for label, crops, repeats in ((name, paths, 3), (f"{name}, one crop", paths[:1], 20)):
            own, peer = best_of(repeats, partial(model.embed, crops), partial(in_steps, extract, crops, size))
            row(label, f"{len(crops) / own:.0f}", network, f"{len(crops) / peer:.0f}", size, f"{peer / own:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
