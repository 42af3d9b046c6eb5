"""Whole epochs of ResNet-50 at 256 x 128 with identity and triplet losses, flips, shifts and erasing, and Adam.

Each run has a process of its own and starts from random weights. Its first epoch is not timed. On the CPU, an epoch is
the first images of Market-1501; on a GPU it is all of them, and a plain baseline runs too: DataLoader workers,
per-image transforms and bfloat16.

python -m benchmarks.speed.training [DEVICE]
"""

import contextlib
import io
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import torch
from lightning.pytorch import Callback

from benchmarks.speed.timing import process, row, seconds
from reid_zoo.cli.main import main as reid_zoo_command
from reid_zoo.data.benchmarks import Market1501
from reid_zoo.data.samples import grouped
from reid_zoo.io.images import read_image

PEOPLE, IMAGES_EACH = 16, 4  # on the CPU
# Batch sizes, and DataLoader workers or whether to compile.
SETTINGS = {
    "cpu": {"torchreid": ((16, 32), (0, 1)), "reid_zoo": ((16, 32), (0,))},
    "cuda": {"torchreid": ((64, 256), (8, 16)), "plain": ((64, 256), (8, 16)), "reid_zoo": ((64, 256), (0, 1))},
}


class SecondEpoch(Callback):
    def on_train_epoch_start(self, trainer, module):
        self.start = time.perf_counter()

    def on_train_epoch_end(self, trainer, module):
        next(module.parameters()).sum().item()  # waits for a GPU
        if trainer.current_epoch == 1:
            sampler = trainer.train_dataloader.sampler
            images = len(sampler) * sampler.people_per_batch * sampler.images_per_person
            print(images / (time.perf_counter() - self.start))


def reid_zoo(root, device, batch, compiled):
    options = {
        "config": "ide-market1501",
        "model.input_size": "[256, 128]",
        "model.last_stride": 2,
        "model.pooling": "avg",
        "model.pretrained": "false",
        "model.optimization.frozen_layers": 0,
        "model.optimization.compile": str(bool(compiled)).lower(),
        "data": "folder",
        "data.root": f"{root}/people",
        "data.test_fraction": 0,
        "data.val_fraction": 0,
        "data.people_per_batch": batch // 4,
        "trainer.accelerator": device,
        "trainer.devices": 1,
        "trainer.max_epochs": 2,
        "trainer.default_root_dir": root,
        "trainer.enable_model_summary": "false",
        "trainer.enable_progress_bar": "false",
        "trainer.callbacks+": f"{__spec__.name}.SecondEpoch",
    }
    reid_zoo_command(["fit", *(f"--{name}={value}" for name, value in options.items())])


def torchreid(root, device, batch, workers):
    from torchreid.reid import data, engine, models, optim

    gpu = device == "cuda"
    with contextlib.redirect_stdout(io.StringIO()):
        changes = ["random_flip", "random_crop", "random_erase"]
        loading = {"batch_size_train": batch, "workers": workers, "train_sampler": "RandomIdentitySampler"}
        images = data.ImageDataManager(root, "market1501", transforms=changes, use_gpu=gpu, **loading)
        network = models.build_model("resnet50", images.num_train_pids, "triplet", pretrained=False).to(device)
        trainer = engine.ImageTripletEngine(images, network, optim.build_optimizer(network, "adam"), use_gpu=gpu)
        trainer.epoch, trainer.max_epoch = 0, 2
        torch.backends.cudnn.benchmark = True
        trainer.train(print_freq=10**9)
        taken = seconds(lambda: trainer.train(print_freq=10**9))
    print((trainer.batch_idx + 1) * batch / taken)


def plain(root, device, batch, workers):
    from torchvision import datasets, models, transforms

    from reid_zoo.training.losses import triplet_loss

    changes = [transforms.Resize((256, 128)), transforms.RandomHorizontalFlip(), transforms.RandomCrop((256, 128), 10)]
    changes += [transforms.ToTensor(), transforms.Normalize(0.45, 0.225), transforms.RandomErasing()]
    images = datasets.ImageFolder(f"{root}/people", transforms.Compose(changes), loader=read_image)
    loading = {"num_workers": workers, "persistent_workers": True, "pin_memory": device == "cuda", "drop_last": True}
    batches = torch.utils.data.DataLoader(images, batch, shuffle=True, **loading)
    network, classifier = models.resnet50(), torch.nn.Linear(2048, len(images.classes))
    network.fc = torch.nn.Identity()
    optimizer = torch.optim.Adam([*network.to(device).parameters(), *classifier.to(device).parameters()])
    torch.backends.cudnn.benchmark = True

    def epoch():
        for pixels, people in batches:
            pixels, people = pixels.to(device, non_blocking=True), people.to(device, non_blocking=True)
            with torch.autocast(device, torch.bfloat16):
                features = network(pixels)
                loss = torch.nn.functional.cross_entropy(classifier(features), people) + triplet_loss(features, people)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    epoch()
    print(len(batches) * batch / seconds(epoch))


def lay_out(root, device):
    """The same files as person folders and as the tree that torchreid reads."""
    people = list(grouped(Market1501().current.train, lambda sample: sample.person).values())
    if device == "cpu":
        people = [own[:IMAGES_EACH] for own in people if len(own) >= IMAGES_EACH][:PEOPLE]
    market = Path(root, "market1501/Market-1501-v15.09.15")
    for sample in (sample for own in people for sample in own):
        sides = (market / side for side in ("bounding_box_train", "query", "bounding_box_test"))
        for folder in (Path(root, "people", sample.person), *sides):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / Path(sample.path).name).symlink_to(Path(sample.path).resolve())


def main(device="cpu"):
    row("Trainer", "Batch", "Workers, or compiled", "Images a second", "GB")
    best = {}
    with tempfile.TemporaryDirectory() as root:
        lay_out(root, device)
        for trainer, settings in SETTINGS[device].items():
            for setting in product(*settings):
                _, memory, printed = process("-m", __spec__.name, trainer, root, device, *setting)
                rate = float(printed.split()[-1])
                best[trainer] = max(best.get(trainer, 0), rate)
                row(trainer, *setting, f"{rate:.1f}", f"{memory:.1f}")
    for peer in best.keys() - {"reid_zoo"}:
        row(f"reid_zoo over {peer}", f"{best['reid_zoo'] / best[peer]:.2f}")


if __name__ == "__main__":
    if len(sys.argv) == 6:
        trainers = {"reid_zoo": reid_zoo, "torchreid": torchreid, "plain": plain}
        trainers[sys.argv[1]](*sys.argv[2:4], *map(int, sys.argv[4:]))
    else:
        main(*sys.argv[1:])
