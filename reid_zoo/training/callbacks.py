"""Callbacks that leave a run's results in its folder."""

import shlex
import sys
from pathlib import Path
from typing import Any, cast

from lightning.pytorch import Callback, LightningModule, Trainer

from reid_zoo.data.samples import paths_in
from reid_zoo.evaluation.metric import GatheredEmbeddings
from reid_zoo.files import refuse_existing
from reid_zoo.storage.embeddings import save_embeddings
from reid_zoo.storage.hub import checked_repository
from reid_zoo.training.module import ZooModule
from reid_zoo.zoo.loading import load


class SaveModel(Callback):
    """Writes the last weights of `fit` as the checkpoint folder `model`."""

    def __init__(self, name: str, recipe: dict[str, Any]) -> None:
        self.name, self.recipe = name, recipe

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.folder = _free_path(trainer, "model")
        record = cast(ZooModule, pl_module).model.record
        record.name, record.training["recipe"] = self.name, self.recipe

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            module = cast(ZooModule, pl_module)
            module.model.save_pretrained(self.folder, half=module.saves_half)
            print(f"Saved {module.model.title} in {self.folder}", file=sys.stderr)


class SavePredictions(Callback):
    """Writes what `predict` embeds on all processes as one `embeddings.npz`."""

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.file = _free_path(trainer, "embeddings.npz")
        self.gathered = GatheredEmbeddings(paths_in(cast(ZooModule, pl_module).data.test_protocols()))

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self.gathered.update(*outputs)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        embeddings = self.gathered.compute()
        if trainer.is_global_zero:
            save_embeddings(self.file, self.gathered.paths, embeddings)
            print(f"Saved {len(embeddings)} embeddings in {self.file}", file=sys.stderr)


class SayHowToResume(Callback):
    """When `fit` is stopped by a signal."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.config = Path(trainer.log_dir or trainer.default_root_dir, "config.yaml")

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        stopped = isinstance(exception, SystemExit | KeyboardInterrupt)
        if stopped and trainer.is_global_zero and hasattr(self, "config"):
            latest = getattr(trainer.checkpoint_callback, "best_model_path", None) or trainer.ckpt_path
            command = shlex.join(["reid-zoo", "fit", "--config", str(self.config), "--ckpt_path", str(latest)])
            advice = f"To resume: {command}" if latest else "No epoch had been saved, so it must begin again."
            print(f"The run was stopped before its end, and has left no model. {advice}", file=sys.stderr)


class PushModel(Callback):
    """Uploads what `saver` has written. If that fails, the run still succeeds."""

    def __init__(self, saver: SaveModel, repository: str) -> None:
        self.saver, self.repository = saver, checked_repository(repository)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and self.saver.folder.is_dir():
            try:
                print(f"Pushed {load(self.saver.folder, device='cpu').push_to_hub(self.repository)}", file=sys.stderr)
            except (OSError, ValueError) as error:
                retry = shlex.join(["reid-zoo", "push", str(self.saver.folder), self.repository])
                print(f"The push failed, but the model is saved. {error}\nTo try again: {retry}", file=sys.stderr)


def _free_path(trainer: Trainer, name: str) -> Path:
    """Checked at the start, so that a long run never ends with nowhere to write."""
    path = Path(trainer.log_dir or trainer.default_root_dir, name)
    refuse_existing(path)
    return path
