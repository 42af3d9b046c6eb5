"""Runs that go on: after SLURM requeues them, with their history, and from the files of earlier versions."""

import csv
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from test_training import LAST, RUN, weights


class Requeue(Callback):
    """SLURM's warning that time is up, and then the end of the process."""

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == int(os.environ.get("REQUEUE_AT", 0)):
            signal.raise_signal(signal.SIGUSR1)
            raise SystemExit(1)


@pytest.fixture
def slurm(cli, tiny, tmp_path):
    (scontrol := tmp_path / "scontrol").write_text("#!/bin/sh\n")
    scontrol.chmod(0o755)
    os.environ.update(SLURM_NTASKS="1", SLURM_JOB_NAME="fit", SLURM_PROCID="0", SLURM_LOCALID="0")
    os.environ["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    handlers = {number: signal.getsignal(number) for number in (signal.SIGUSR1, signal.SIGTERM)}

    def run(job, *options, command="fit", stop_at=0, fails=False):
        os.environ.update(SLURM_JOB_ID=str(job), REQUEUE_AT=str(stop_at))
        try:
            return cli(command, *tiny, f"--trainer.callbacks+={__name__}.Requeue", *options, fails=fails or stop_at).err
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    return run


def steps(version):
    with (RUN / f"version_{version}/metrics.csv").open() as file:
        return [int(row["step"]) for row in csv.DictReader(file) if row["train/loss"]]


def test_under_slurm_only_the_requeued_job_resumes(slurm, caplog):
    every_step = "--trainer.log_every_n_steps=1"

    def resumes(*arguments, **options):
        caplog.clear()
        slurm(*arguments, **options)
        return "Restored all states" in caplog.text

    assert not resumes(1, every_step, stop_at=7)
    assert not resumes(2, every_step)
    assert resumes(1, every_step)
    assert weights(1) == weights(2)
    assert set(steps(2)) >= set(range(10)) - {6}  # the stop came before that step was logged
    assert not resumes(1, every_step, "--model.optimization.lr", 0.01)  # the next command of the job's script
    assert "no weights yet" in slurm(1, every_step, command="test", fails=True)


def test_a_requeued_job_goes_on_from_its_own_checkpoint_not_the_one_it_was_given(slurm, caplog):
    slurm(1, "--trainer.max_steps", 2)
    slurm(2, "--ckpt_path", LAST, stop_at=7)
    caplog.clear()
    slurm(2, "--ckpt_path", LAST)
    assert "hpc_ckpt_1.ckpt" in caplog.text


def test_a_resumed_run_has_one_history(cli, tiny):
    options = [*tiny, "--trainer.log_every_n_steps", 1]
    cli("fit", *options, "--trainer.max_epochs", 1)
    with (RUN / "version_0/metrics.csv").open("a") as file:
        file.write("1,5,")  # logged after the checkpoint, and cut short by a kill
    cli("fit", *options, "--ckpt_path", shutil.copy(LAST, "moved.ckpt"))
    assert steps(1) == list(range(10))
    cli("fit", *options, "--trainer.max_epochs", 3, "--ckpt_path", RUN / "version_1/checkpoints/last.ckpt")
    assert steps(2) == list(range(15))


def test_a_resumed_run_keeps_its_id_on_wandb(python, tiny, tmp_path):
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "wandb-home") for kind in ("CACHE", "CONFIG", "DATA")}
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **folders}
    for more in (["--trainer.max_epochs", 1], ["--ckpt_path", LAST]):
        python("-m", "reid_zoo", "fit", *tiny, "--wandb", *more, **offline)
    first, second = Path("runs/wandb").glob("offline-run-*/*.wandb")
    assert first.name == second.name


# What versions 0.1 and 0.4 saved beside the model for these options, in the order of their optimisers' weights.
IDE = ["--model.proxy_weight=1", "--model.cal_weight=1", "--model.teacher=pose"]
CVSL = ["--config=cvsl-synthetic", "--model.whitening=0.3", "--model.cal_weight=1"]
SHARED = ["variation.scatter", "classifier.weight", "adversary.weight", "adversary.owners", "proxies.proxies"]
BRANCHES = ["branch_classifiers.appearance.weight", "branch_classifiers.shape.weight"]
EARLIER = {
    "ide-0.4": (IDE, [*SHARED, "imitation.recent", "imitation.head.weight", "imitation.head.bias"]),
    "ide-0.1": (IDE, [*SHARED, None, "to_teacher.weight", None]),
    "cvsl": (CVSL, [SHARED[0], "appearance_variation.scatter", SHARED[1], *BRANCHES, *SHARED[2:4]]),
}


@pytest.mark.parametrize("run", EARLIER)
def test_checkpoints_of_earlier_versions_resume(cli, tiny, run):
    options, names = EARLIER[run]
    options = [*tiny, *options] if options is IDE else [*options, *tiny[2:]]
    cli("fit", *options, "--trainer.max_epochs", 1)
    (file,) = Path("runs").rglob("last.ckpt")
    state = torch.load(file)
    saved = state["state_dict"]
    own = sorted((name for name in saved if not name.startswith("model.")), key=lambda name: "scatter" not in name)
    renamed = {old: saved.pop(name) for old, name in zip(names, own, strict=True)}
    saved.update({name: tensor for name, tensor in renamed.items() if name})
    if None in names:  # its head had no bias, which is the last of the weights that do not decay
        (optimizer,) = state["optimizer_states"]
        del optimizer["state"][optimizer["param_groups"][-2]["params"].pop()]
    torch.save(state, "earlier.ckpt")

    cli("validate", *options, "--ckpt_path", "earlier.ckpt")
    cli("fit", *options, "--ckpt_path", "earlier.ckpt")
    cli("fit", *options, "--ckpt_path", file)
    _, from_earlier, from_present = (path.read_bytes() for path in sorted(Path("runs").rglob("model.safetensors")))
    assert (from_earlier == from_present) == (None not in names)
