import copy
import csv
import json
import random
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm.optim
import torch
import yaml
from lightning.pytorch import Callback, Trainer
from torch.utils._python_dispatch import TorchDispatchMode

import reid_zoo
from reid_zoo.data.augment import Augmentation
from reid_zoo.data.benchmarks import PeopleFolders, Synthetic
from reid_zoo.models.ide.module import IDEModule
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone
from reid_zoo.runtime.hardware import training_precision
from reid_zoo.training import gradient, muon
from reid_zoo.training.optimization import Optimization
from reid_zoo.zoo.catalogue import recipes

RUN = Path("runs/ide-synthetic")
LAST = RUN / "version_0/checkpoints/last.ckpt"


def weights(version):
    return (RUN / f"version_{version}/model/model.safetensors").read_bytes()


def logged(version, column, run=RUN):
    with (run / f"version_{version}/metrics.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row[column]]


def quiet_trainer(**options):
    return Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False, **options)


class StopAt(Callback):
    def __init__(self, step: int):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == self.step


def test_fit_learns_and_every_command_agrees(cli, tiny):
    cli("fit", *tiny, "--trainer.max_epochs", 15, "--model.optimization.lr", 0.01)
    losses = logged(0, "train/identity")
    assert losses[-1] < 0.8 * losses[0]

    for command in ("validate", "test", "predict"):
        cli(command, "--config", RUN / "version_0/config.yaml", "--ckpt_path", LAST)
    model = reid_zoo.load(LAST)
    report = reid_zoo.evaluate(model, Synthetic(people=16, frames=2))
    assert logged(1, "val/mAP") == pytest.approx(logged(0, "val/mAP")[-1:])
    assert logged(2, "test/mAP") == pytest.approx([report["mAP"]], abs=1e-3)
    with np.load(RUN / "version_3/embeddings.npz") as saved:
        np.testing.assert_allclose(saved["embeddings"], model.embed(saved["paths"]), atol=1e-5)
        shipped = reid_zoo.load(RUN / "version_0/model").embed(saved["paths"])
        np.testing.assert_allclose(saved["embeddings"], shipped, atol=5e-3)


@pytest.mark.parametrize("step", [5, 7, 4])  # an epoch has five steps
def test_one_seed_gives_one_result_even_if_stopped(cli, tiny, step):
    options = [*tiny, "--trainer.max_epochs", 3, "--model.dropout", 0.2]
    cli("fit", *options, f"--trainer.callbacks+={__name__}.StopAt", f"--trainer.callbacks.step={step}")
    cli("fit", *options, "--ckpt_path", LAST)
    cli("fit", *options)
    assert weights(0) != weights(1) == weights(2)


@pytest.mark.parametrize("step", [5, 7])
def test_a_checkpoint_from_the_middle_of_a_run_resumes_exactly(cli, tiny, step):
    options = [*tiny, "--trainer.max_epochs", 3]
    every = ["--trainer.callbacks.every_n_train_steps", step, "--trainer.callbacks.save_top_k", -1]
    cli("fit", *options, "--trainer.callbacks+=ModelCheckpoint", *every)
    cli("fit", *options, "--ckpt_path", next(LAST.parent.glob(f"*step={step}.ckpt")))
    assert weights(0) == weights(1)
    assert not reid_zoo.load(next(LAST.parent.glob(f"*step={step}.ckpt"))).linear_map.diag().eq(1).all()


def test_runs_without_a_logger_keep_apart(cli, tiny):
    for _ in range(2):
        cli("fit", *tiny, "--trainer.logger", "false")
    assert weights(0) == weights(1)


def test_the_seed_matters(cli, tiny):
    for seed in (0, 1, 0):
        cli("fit", *tiny, "--seed_everything", seed)
    assert weights(1) != weights(0) == weights(2)


def test_test_labels_never_reach_the_weights(cli, tiny, people_folder):
    images = sorted(people_folder(people=10).glob("*/*.png"))
    train, test = images[:21], images[21:]
    for seed in (0, 1):
        names = random.Random(seed).sample([path.parent.name for path in test], len(test))
        rows = [f"{p},{p.parent.name},train" for p in train] + [
            f"{p},{n},test" for p, n in zip(test, names, strict=True)
        ]
        Path("labels.csv").write_text("\n".join(["path,person,split", *rows]))
        cli("fit", *tiny[:6], "--data", "table", "--data.root", "labels.csv", "--data.val_fraction", 0.3)
    first, second = sorted(Path("runs/ide-table").glob("*/model/model.safetensors"))
    assert first.read_bytes() == second.read_bytes()
    assert logged(0, "val/mAP", first.parents[2])


def test_ddp_trains_and_scores_as_one_process_does(python, cli, tiny, picture):
    processes = 3  # among which nothing divides evenly
    rows = [(f"t{n % 6}", "train") for n in range(25)]
    rows += [(n % 4, "query") for n in range(7)] + [(n % 5, "gallery") for n in range(11)]
    for n in range(len(rows)):
        picture(Path(f"{n}.png"), seed=n)
    Path("labels.csv").write_text(
        "path,person,split\n" + "".join(f"{n}.png,{p},{s}\n" for n, (p, s) in enumerate(rows))
    )
    options = [*tiny[:6], *tiny[-6:], "--data", "table", "--data.root", "labels.csv", "--data.val_fraction", 0.34]
    options += ["--data.people_per_batch", 2, "--data.eval_batch_size", 4]
    run = Path("runs/ide-table")
    # Lightning's launcher allows one run a process, so the parallel test is a second program.
    python("-m", "reid_zoo", "fit", *options, "--trainer.devices", processes, OMP_NUM_THREADS="1")
    options += ["--ckpt_path", run / "version_0/checkpoints/last.ckpt"]
    python("-m", "reid_zoo", "test", *options, "--trainer.devices", processes, OMP_NUM_THREADS="1")
    cli("test", *options)
    cli("validate", *options)
    assert logged(1, "test/valid_queries", run) == [7]
    for measure in ("mAP", "rank1", "mINP"):
        assert logged(1, f"test/{measure}", run) == logged(2, f"test/{measure}", run)
        assert logged(0, f"val/{measure}", run)[-1:] == logged(3, f"val/{measure}", run)
    assert reid_zoo.load(run / "version_0/model").record.trained_on[0]["people"] == 4


def test_mixed_precision(cli, tiny, monkeypatch):
    cli("fit", *tiny, "--trainer.precision", "bf16-mixed", "--trainer.gradient_clip_val", 1)
    assert reid_zoo.load(LAST).record.training["precision"] == "bf16-mixed"
    for native, expected in ((True, "bf16-mixed"), (False, "32-true")):
        monkeypatch.setattr("reid_zoo.runtime.hardware.uses_avx512", lambda _, native=native: native)
        assert training_precision("cpu") == expected


def distinct_recipes():
    """One of those that differ only in their data. The methods without gradients, and pose, have tests of their own."""
    models = {str(yaml.safe_load(file.read_text())["model"]): name for name, file in sorted(recipes().items())}
    return [name for model, name in models.items() if "IDEModule" in model or "CVSLModule" in model]


@pytest.mark.parametrize("name", distinct_recipes())
def test_every_recipe_takes_a_step(cli, name, people_folder, monkeypatch):
    monkeypatch.setattr("reid_zoo.training.threshold.STAND_INS", 12)
    options = ["--data", "folder", "--data.root", people_folder(), "--data.images_per_person", 2]
    options += ["--trainer.enable_checkpointing", "false"]
    recipe = yaml.safe_load(recipes()[name].read_text())["model"]["init_args"]
    options += ["--model.optimization.compile", "false"]
    if outside := "intel-0277" in str(recipe.get("teacher")):
        options += ["--model.teacher", "pose"]
    if outside and "marks_nobody" in recipe:
        options += ["--model.marks_nobody", "false"]
    if "stage1" in recipe.get("start_from", ""):  # which does not ship
        options += ["--model.start_from", "dinov2-mixed"]
    if recipe.get("cal_weight"):
        assert "several labelled outfits" in cli("fit", "--config", name, *options, fails=True).err
        rows = [f"{path},{path.parent.name},{path.stem}" for path in Path("people").glob("*/*")]
        Path("labels.csv").write_text("\n".join(["path,person,outfit", *rows]))
        options += ["--data", "table", "--data.root", "labels.csv"]
    cli("fit", "--config", name, *options, "--model.pretrained", "false", "--trainer.max_steps", 1)
    (config,) = Path("runs").glob("*/*/model/config.json")
    method = yaml.safe_load(recipes()[name].read_text())["method"]
    assert (
        json.loads(config.read_text())["name"].partition("-folder")[0].partition("-table")[0],
        name.startswith(method),
    ) == (method, True)


def test_fine_tuning_keeps_the_whole_history(cli, tiny, people_folder):
    cli("fit", *tiny)
    own = [*tiny[:6], "--data", "folder", "--data.root", people_folder(), "--model.optimization.lr", 1e-9]
    assert "other data" in cli("fit", *own, "--ckpt_path", LAST, fails=True).err
    assert (
        "but the recipe has" in cli("fit", *own, "--model.start_from", LAST, "--model.pooling", "gem", fails=True).err
    )
    cli("fit", *own, "--model.start_from", LAST)
    start, tuned = reid_zoo.load(LAST), reid_zoo.load(next(Path("runs/ide-folder").glob("*/model")))
    assert [data["name"] for data in tuned.record.trained_on] == ["synthetic", "folder"]
    torch.testing.assert_close(tuned.linear_map, start.linear_map, atol=1e-3, rtol=0)
    torch.testing.assert_close(next(tuned.parameters()), next(start.parameters()), atol=1e-3, rtol=0)


def test_part_of_a_gallery_gets_no_score(cli, tiny):
    with pytest.warns(UserWarning, match="No val score"):
        cli("fit", *tiny, "--data.eval_batch_size", 4, "--trainer.limit_val_batches", 2)
    assert "val/mAP" not in (RUN / "version_0/metrics.csv").read_text()
    assert (
        "validation people" in cli("validate", *tiny, "--ckpt_path", LAST, "--data.val_fraction", 0.5, fails=True).err
    )
    assert "too few people" in cli("validate", *tiny, "--ckpt_path", LAST, "--data.val_fraction", 0, fails=True).err


def test_random_weights_are_never_scored(cli, tiny):
    for command in ("validate", "test", "predict"):
        assert "no weights yet" in cli(command, *tiny, fails=True).err


def test_a_plain_trainer_with_layer_wise_rates(people_folder):
    rates = Optimization(lr=1e-3, layer_decay=0.5, head_lr_factor=10, frozen_layers=2)
    module = IDEModule("test_vit.r160_in1k", (32, 16), "token", pretrained=False, optimization=rates)
    before = {name: weight.clone() for name, weight in module.model.named_parameters()}
    trainer, data = quiet_trainer(max_epochs=2), PeopleFolders(people_folder(people=8), val_fraction=0.4)
    trainer.fit(module, data)
    rate = {weight: group["initial_lr"] for group in trainer.optimizers[0].param_groups for weight in group["params"]}
    blocks = module.model.backbone.network.blocks
    assert rate[module.identity.classifiers["embedding"].weight] == pytest.approx(1e-2)
    assert rate[blocks[-1].attn.qkv.weight] == pytest.approx(2 * rate[blocks[-2].attn.qkv.weight])
    moved = {name for name, weight in module.model.named_parameters() if not torch.equal(weight, before[name])}
    assert "backbone.network.blocks.1.attn.qkv.weight" in moved
    assert not any("blocks.0." in name or "patch_embed" in name for name in moved)
    assert trainer.test(module, data, verbose=False)[0]["test/valid_queries"] == 6


class Waits(TorchDispatchMode, Callback):
    """Notes the steps in which a value is read from a tensor, for which a GPU would have to catch up."""

    def __init__(self):
        super().__init__()
        self.steps, self.step = set(), 0

    def on_train_batch_start(self, trainer, *_):
        self.step = trainer.global_step + 1

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if function is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        if waits:
            self.steps.add(self.step)
        return function(*args, **(kwargs or {}))


def test_only_logged_steps_wait_for_the_device():
    changes = Augmentation(zoom=0.1, colour=0.1, saturation=0.1, relight=0.5, blur=0.5, erase=0.5)
    module = IDEModule(
        "test_resnet.r160_in1k", (32, 16), pretrained=False, whitening=1, proxy_weight=1, augmentation=changes
    )
    data = Synthetic(people=16, frames=2, people_per_batch=2, images_per_person=2, val_fraction=0)
    with Waits() as waits:
        Trainer(accelerator="cpu", max_steps=13, log_every_n_steps=10, callbacks=[waits]).fit(module, data)
    assert waits.steps & set(range(2, 13)) == {10}


def test_compiling_changes_no_weight(cli, tiny, monkeypatch):
    traced = []

    def backend(graph, inputs):  # the default one needs a compiler and a minute
        traced.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    cli("fit", *tiny)
    cli("fit", *tiny, "--model.optimization.compile", "true")
    assert (len(traced), weights(0)) == (2, weights(1))  # the first is a trial


def test_rewinding_moves_the_backbone_back_once(monkeypatch):
    origin = Backbone("test_resnet.r160_in1k", (32, 16), "avg", 2).network
    monkeypatch.setattr(Backbone, "pretrained", lambda _: origin)
    monkeypatch.setattr(gradient, "STEPS_TO_SETTLE", 2)
    module = IDEModule("test_resnet.r160_in1k", (32, 16), optimization=Optimization(lr=1e-9, rewind=0.25))
    module.has_weights, network = True, module.backbone.network
    wanted = network.conv1[0].weight.detach().lerp(origin.conv1[0].weight.detach(), 0.25)
    quiet_trainer(max_steps=4).fit(module, Synthetic(people=16, frames=2, people_per_batch=2, val_fraction=0))
    torch.testing.assert_close(network.conv1[0].weight.detach(), wanted)


def test_rewinding_blends_in_the_blocks_that_the_student_took(monkeypatch):
    whole, origin = (IDE("test_vit.r160_in1k", (32, 16)) for _ in range(2))
    monkeypatch.setattr(Backbone, "pretrained", lambda _: copy.deepcopy(origin.backbone.network))
    monkeypatch.setattr(gradient, "STEPS_TO_SETTLE", 2)
    options = {
        "depth": 2,
        "teacher": whole,
        "teacher_blocks": [1, 4],
        "optimization": Optimization(lr=1e-9, rewind=0.5),
    }
    module = IDEModule("test_vit.r160_in1k", (32, 16), **options)
    quiet_trainer(max_steps=4).fit(module, Synthetic(people=16, frames=2, people_per_batch=2, val_fraction=0))
    taken, pretrained = (model.backbone.network.blocks[4].mlp.fc1.weight for model in (whole, origin))
    torch.testing.assert_close(module.backbone.network.blocks[1].mlp.fc1.weight, (taken + pretrained) / 2)


def test_the_rate_can_be_held_and_cooled_down():
    rates = [Optimization(warmup=0.1, cooldown=0.5).rate(time) for time in (0.05, 0.3, 0.75, 1)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0])


def test_where_nothing_can_be_compiled_it_trains_without(cli, tiny, monkeypatch):
    def backend(graph, inputs):
        raise RuntimeError("Cannot find a working triton installation.")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    cli("fit", *tiny)
    with pytest.warns(UserWarning, match="without compiling"):
        cli("fit", *tiny, "--model.optimization.compile", "true")
    assert weights(0) == weights(1)


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.types = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if "mm" in function.__name__:
            self.types.add(args[0].dtype)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_muon_steps_as_timms_does_in_the_processors_faster_type(monkeypatch, native, dtype):
    monkeypatch.setattr(muon, "fast_half", lambda device: native)
    first = [torch.randn(shape) for shape in ((16, 32), (24, 4, 3, 3), (1, 5, 8), (8,))]
    gradients, moves = [[torch.randn_like(weight) for weight in first] for _ in range(3)], []
    for kind in (timm.optim.Muon, muon.Muon):
        own = [torch.nn.Parameter(weight.clone()) for weight in first]
        optimizer = kind(own, 0.1, weight_decay=0.1, momentum=0.9, nesterov=True)
        with Products() as products:
            for step in gradients:
                for weight, slope in zip(own, step, strict=True):
                    weight.grad = slope.clone()
                optimizer.step()
        moves.append([weight.detach() - start for weight, start in zip(own, first, strict=True)])
    assert products.types == {dtype}
    torch.testing.assert_close(*moves, atol=1e-3 if native else 0.02, rtol=0)
