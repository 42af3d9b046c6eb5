"""What carries over from a stopped run, besides its weights."""

import csv
import os
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import SLURMEnvironment

from reid_zoo.files import fingerprint

METRICS = "metrics.csv"


def slurm_folder(runs: Path, config: str) -> Path | None:
    """Under SLURM, where this command of this job is saved for requeueing. Any checkpoint there will be resumed."""
    if not SLURMEnvironment.detect():
        return None
    return runs / "slurm" / f"{os.environ.get('SLURM_JOB_ID')}-{fingerprint(config.encode())}"


def requeued_checkpoint(folder: Path) -> Path | None:
    return max(folder.rglob("hpc_ckpt_*.ckpt"), key=lambda file: file.stat().st_mtime_ns, default=None)


class KeepHistory(Callback):
    """Begins a resumed run's `metrics.csv` with the rows that led up to its checkpoint."""

    earlier: str | None = None  # the folder of the run that saved the checkpoint

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.folder = os.path.abspath(trainer.log_dir or "")

    def state_dict(self) -> dict[str, Any]:
        return {"folder": self.folder}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.earlier = state_dict["folder"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.ckpt_path is None or not trainer.is_global_zero or not isinstance(trainer.logger, CSVLogger):
            return
        folders = Path(trainer.ckpt_path).absolute().parent.parent, self.earlier  # the run may have moved
        if file := next(filter(Path.is_file, (Path(folder, METRICS) for folder in folders if folder)), None):
            with file.open(newline="", encoding="utf-8") as rows:
                for row in csv.DictReader(rows):
                    if (row["step"] or "").isdecimal() and (step := int(row["step"])) < trainer.global_step:
                        trainer.logger.experiment.log_metrics({name: row[name] for name in row if row[name]}, step)
