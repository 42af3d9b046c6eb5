"""Runs on Weights & Biases."""

import os
from pathlib import Path
from typing import Any, cast

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from reid_zoo.data.samples import paths_in
from reid_zoo.extras import optional
from reid_zoo.reports.review import Review
from reid_zoo.storage.checkpoint import lightning_state
from reid_zoo.training.callbacks import SaveModel
from reid_zoo.training.module import ZooModule


def wandb_logger(name: str, folder: str, recipe: dict[str, Any], resumed: str | None) -> WandbLogger:
    """With the checkpoint that is `resumed`, it goes on with the run that saved it."""
    optional("wandb", "wandb")
    saved = lightning_state(Path(resumed)).get("callbacks", {}) if resumed and Path(resumed).is_file() else {}
    run = saved.get(LogResults.__name__, {}).get("run")
    return WandbLogger(name, folder, id=run, project=os.environ.get("WANDB_PROJECT", "reid-zoo"), config=recipe)


class LogResults(Callback):
    """At the end of `fit`, logs the checkpoint as an artifact, and the rank lists of the `pictures` worst queries."""

    def __init__(self, logger: WandbLogger, saver: SaveModel, pictures: int) -> None:
        self.logger, self.saver, self.pictures = logger, saver, pictures

    def state_dict(self) -> dict[str, Any]:
        return {"run": self.logger.version}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero or not self.saver.folder.is_dir():
            return
        module, run = cast(ZooModule, pl_module), self.logger.experiment
        run.log_artifact(str(self.saver.folder), name=self.saver.name, type="model")
        if self.pictures and (protocols := module.data.fitting.protocols):
            paths, image = paths_in(protocols[:1]), optional("wandb", "wandb").Image
            review = Review(module.model, protocols[0], dict(zip(paths, module.model.embed(paths), strict=True)))
            for number, row in enumerate(review.worst(self.pictures), 1):
                tiles = [image(row.query.picture, caption="query")]
                tiles += [image(tile.picture, caption=f"{tile.note}, {tile.mark}") for tile in row.results]
                run.log({f"val/worst_{number}": tiles})
