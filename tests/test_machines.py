"""Stops, full disks, read-only and forked processes, other devices, and pictures that must not linger."""

import errno
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision
from torch.overrides import TorchFunctionMode

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.cache import decoded, remove_orphans
from reid_zoo.models.cvsl.module import CVSLModule
from reid_zoo.models.handcrafted.module import SDALFModule
from reid_zoo.models.ide.module import IDEModule
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.models.pose.module import PoseModule
from reid_zoo.runtime import hardware
from reid_zoo.runtime.int8 import inference

RUN = Path("runs/ide-synthetic/version_0")
LAST = RUN / "checkpoints/last.ckpt"
TINY = {"backbone": "test_resnet.r160_in1k", "input_size": (32, 16), "pretrained": False}
METHODS = {
    "ide": lambda: IDEModule(**TINY, whitening=1, proxy_weight=1),
    "distillation": lambda: IDEModule(**TINY, teacher="pose"),
    "cvsl": lambda: CVSLModule(**TINY, repaint=0.5),
    "pose": lambda: PoseModule(pretrained=False),
    "metric": lambda: MetricModule("pose", components=8),
    "sdalf": SDALFModule,
}


def people():
    return Synthetic(people=8, frames=2, people_per_batch=2, images_per_person=2, val_fraction=0)


def trainer(module, **options):
    steps = {"max_steps": 3} if module.automatic_optimization else {"max_epochs": 1}
    return Trainer(devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False, **steps | options)


class Terminate(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 7:
            os.kill(os.getpid(), signal.SIGTERM)


def test_sigterm_fails_and_says_how_to_resume(cli, tiny, capsys):
    handler = signal.getsignal(signal.SIGTERM)
    try:
        printed = cli("fit", *tiny, f"--trainer.callbacks+={__name__}.Terminate", fails=True).err
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert not (RUN / "model").exists()
    cli(*printed.partition("To resume: reid-zoo ")[2].splitlines()[0].split(), "--trainer.callbacks", "null")
    assert (RUN.with_name("version_1") / "model").is_dir()


def test_a_failed_save_keeps_the_last_checkpoint_and_damage_is_found(cli, tiny, monkeypatch):
    write, drafts = Path.write_bytes, []

    def fills_up(file, content):
        drafts.append(file)
        if len(drafts) == 2:
            write(file, content[:1000])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, content)

    monkeypatch.setattr(Path, "write_bytes", fills_up)
    assert f"no room to write {LAST.absolute()}" in cli("fit", *tiny, fails=True).err
    assert all(draft.is_relative_to(LAST.parent.absolute()) for draft in drafts)  # so that moving it is atomic
    assert reid_zoo.load(LAST).record.name == "ide-synthetic"
    content = bytearray(LAST.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    LAST.write_bytes(content)
    with pytest.raises(ValueError, match=r"last\.ckpt .*damaged"):
        reid_zoo.load(LAST)


def test_a_gallery_that_does_not_fit_gets_one_clear_message(model):
    gallery = reid_zoo.Gallery(model)
    gallery.add("ada", torch.randn(100_000, model.dimensions))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(OSError, match=r"no room to write .*staff\.gallery"):
            gallery.save("staff.gallery")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path().iterdir())


def test_a_cache_that_does_not_fit_says_its_size(picture, monkeypatch):
    picture(Path("a.png"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1, 1, 0))
    with pytest.raises(OSError, match="needs 1 MB"):
        decoded(["a.png"], (8, 4), "full")


def test_it_embeds_with_nowhere_to_keep_compiled_code_and_after_a_fork(python):
    program = """if True:
        import multiprocessing, numpy, numba.core.caching, reid_zoo
        numba.core.caching.CacheImpl._locator_classes = []  # as when the install and the home are read-only
        model, crops = reid_zoo.load("mini-market1501"), numpy.zeros((3, 64, 32, 3), "uint8")
        exact = reid_zoo.load("mini-market1501", precision="float32")
        model.embed(crops), exact.embed(crops)
        def embedded(_):
            return len(model.embed(crops)) + len(exact.embed(crops))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(embedded, [0]).get(60))
    """
    assert python("-c", program, OMP_NUM_THREADS="2").split() == ["6"]


def test_a_torch_without_the_int8_operators_embeds_in_float32(picture, monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", torch.ops.no_such_library)
    monkeypatch.setattr(inference, "operators_work", inference.operators_work.__wrapped__)
    model = reid_zoo.load("mini-market1501", device="cpu")
    assert (model.precision, len(model.embed(picture()))) == (torch.float32, 1)


def test_pictures_leave_the_cache_with_their_folder(cli, people_folder, tmp_path):
    os.environ["REID_ZOO_CACHE"] = str(cache := tmp_path / "cache")
    kept, gone = (people_folder(name=name) for name in ("kept", "gone"))
    for root in (kept, gone):
        decoded(list(map(str, root.glob("*/*"))), (8, 4), root.name)
    (cache / f"decoded/{(name := 16 * 'a')}/.partial-1").mkdir(parents=True)
    for file in (f"decoded/{name}/.partial-1/half.uint8", f"decoded/{name}-{name}.uint8", "decoded/notes.txt"):
        (cache / file).write_bytes(bytes(100))
    shutil.rmtree(gone / "person 1")
    remove_orphans()
    assert [file.stat().st_size for file in cache.rglob("*.uint8")] == [12 * 8 * 4 * 3]
    assert "holds" in cli("cache").out
    cli("cache", "--clear")
    assert [file.name for file in cache.rglob("*")] == ["decoded", "notes.txt"]


@pytest.mark.parametrize("method", METHODS)
def test_float16_with_a_gradient_scaler(method):
    module, scaler = METHODS[method](), torch.amp.GradScaler("cpu", init_scale=64)
    run = trainer(module, accelerator="cpu", plugins=[MixedPrecision("16-mixed", "cpu", scaler)])
    run.fit(module, people())
    assert scaler._scale is not None
    assert all(weight.isfinite().all() for weight in module.model.state_dict().values())
    found, rows = run.predict(module, data := people())[0]
    paths = data.test_dataloader()[0].paths
    torch.testing.assert_close(found[:2], module.model.embed([paths[row] for row in rows[:2]]), atol=2e-4, rtol=1e-3)


class ListIndexing(TorchFunctionMode, Callback):
    """Notes indexing by a list within a step, which on a GPU copies the list there and waits."""

    in_step, found = False, 0

    def on_train_batch_start(self, *_):
        self.in_step = True

    def on_before_backward(self, *_):
        self.in_step = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if self.in_step and function is torch.Tensor.__getitem__:
            self.found += any(isinstance(part, list) for part in (args[1] if isinstance(args[1], tuple) else [args[1]]))
        self.found += self.in_step and function is torch.Tensor.new_tensor
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("method", ["cvsl", "pose"])
def test_steps_send_no_lists_to_the_device(method):
    with ListIndexing() as watch:
        trainer(module := METHODS[method](), accelerator="cpu", callbacks=[watch], max_steps=1).fit(module, people())
    assert watch.found == 0


def test_what_other_devices_get_wrong_is_avoided(cli, tiny):
    cuda, mps = torch.device("cuda"), torch.device("mps")
    assert [hardware.compile_mode(cuda, batches) for batches in (1, 2)] == ["reduce-overhead", None]
    assert [hardware.memory_format(device) for device in (cuda, mps)] == [torch.channels_last, torch.contiguous_format]
    cli("fit", *tiny, "--trainer.max_steps", 1)
    assert "  devices: 1\n" in (RUN / "config.yaml").read_text()


def test_two_nodes_that_share_no_folder(tiny, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    nodes = []
    for rank in range(2):
        (home := tmp_path / f"node{rank}").mkdir()
        launch = f"-m torch.distributed.run --nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}"
        command = [sys.executable, *launch.split(), "-m", "reid_zoo", "fit", *tiny, "--trainer.num_nodes", "2"]
        environment = os.environ | {
            "REID_ZOO_CACHE": str(home / "cache"),
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        }
        nodes.append(subprocess.Popen(command, cwd=home, env=environment, stderr=(home / "log").open("w")))
    try:
        assert [node.wait(240) for node in nodes] == [0, 0], (tmp_path / "node0/log").read_text()
    finally:
        for node in nodes:
            node.terminate()
    assert all(any((tmp_path / f"node{rank}/cache").rglob("*.uint8")) for rank in range(2))
    assert torch.load(tmp_path / "node0" / LAST)["global_step"] == 6  # of one process's 10, rounded up in each epoch
    assert reid_zoo.load(tmp_path / "node0" / RUN / "model").record.name == "ide-synthetic"
