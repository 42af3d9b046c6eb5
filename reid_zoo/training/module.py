"""What every method's LightningModule shares: validation, testing, prediction and checkpoints."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_warn

from reid_zoo.data.loaders import ImageBatch, Needs
from reid_zoo.data.module import ReIDDataModule, run_seed
from reid_zoo.data.samples import Kind, Protocol
from reid_zoo.evaluation.metric import ReIDMetric
from reid_zoo.networks.base import ZooModel, config_of
from reid_zoo.networks.config import require_same_network, take_weights
from reid_zoo.runtime.hardware import describe
from reid_zoo.storage.checkpoint import LIGHTNING_KEY, checked_config
from reid_zoo.storage.record import Record
from reid_zoo.training.saving import AtomicCheckpoints
from reid_zoo.zoo.loading import load

STAGE = ("recipe", "seed", "precision", "hardware")  # what is kept of the runs that a model was started from
REMEDIES = {
    "labelled": ".",
    "unlabelled": " without labels. That takes IDEModule or CVSLModule with a --model.teacher.",
    "nobody": ". That takes IDEModule with --model.marks_nobody true.",
}


class ReIDModule(LightningModule):
    """Trains `model`. A subclass adds `training_step` and whatever only training needs.

    Args:
        model: What is saved, and all that inference uses.
        start_from: A model with the same network, as `reid_zoo.load` takes it, whose weights to begin with.
    """

    model: Any  # a `ReIDModel`, unless the subclass scores it in a way of its own

    def __init__(self, model: ZooModel, start_from: str | None = None) -> None:
        super().__init__()
        self.model, self.start_from = model, start_from
        self.has_weights = start_from is not None
        if start_from is not None:
            start = load(start_from, device="cpu")
            self.begin_with(start, start_from)
            self.model.record.inherit(start.record)
            earlier = {key: value for key, value in start.record.training.items() if key in STAGE}
            stages = [*start.record.training.get("earlier_stages", []), {"name": start.record.name, **earlier}]
            self.model.record.training["earlier_stages"] = stages

    @property
    def data(self) -> ReIDDataModule:
        return cast(ReIDDataModule, self.trainer.datamodule)  # type: ignore[attr-defined]

    def begin_with(self, start: ZooModel, source: str) -> None:
        """Take the weights of `start_from`."""
        take_weights(self.model, start, source)

    def needs(self) -> Needs:
        """What the DataModule is to put in the training batches."""
        return Needs()

    def kinds_used(self) -> set[Kind]:
        """Of the training sets that it can learn from."""
        return {"labelled"}

    def setup(self, stage: str) -> None:
        if type(self.trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            self.trainer.strategy.checkpoint_io = AtomicCheckpoints()
        for part in self.data.parts if stage == "fit" else ():
            if part.kind not in self.kinds_used():
                raise ValueError(f"This recipe cannot learn from {part.name}{REMEDIES[part.kind]}")

    def exactly(self) -> torch.autocast:
        """Float32 whatever the Trainer's precision, for all that is scored, saved or solved."""
        return torch.autocast(self.device.type, enabled=False)

    def initialise(self) -> None:
        """Give `model` its first weights, when neither a checkpoint nor `start_from` has."""

    def on_fit_start(self) -> None:
        if not self.has_weights:
            self.initialise()
            self.has_weights = True
        record = self.model.record
        record.note_training(self.data.provenance())
        for part in self.data.parts:
            if part.kind == "unlabelled":
                record.note_unlabelled([sample.path for sample in part.fitting.train])
        record.training |= {
            "seed": run_seed(),
            "precision": self.trainer.precision,
            "hardware": describe(self.device, self.trainer.world_size),
        }

    def on_validation_start(self) -> None:
        protocols = self.data.fitting.protocols
        if self.trainer.state.fn == "validate" and self.data.shows_trained_people(
            protocols, self.model.record.trained_on
        ):
            raise ValueError("The model was trained on some validation people. Use the data options of its training.")
        self._start_scoring(protocols)

    def on_test_start(self) -> None:
        unseen = self.data.unseen_splits(self.model.record.trained_on)
        if self.data.split not in unseen:
            raise ValueError(f"The model was trained on test people of split {self.data.split}. Use split {unseen[0]}.")
        self._start_scoring(self.data.test_protocols())

    def on_predict_start(self) -> None:
        self._require_weights()

    def validation_step(self, batch: ImageBatch) -> None:
        self.metric.update(*self.predict_step(batch))

    def test_step(self, batch: ImageBatch) -> None:
        self.validation_step(batch)

    def predict_step(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """Embeddings, and their rows in the loader's paths."""
        with self.exactly():
            return self.model(batch.images), batch.rows

    def on_validation_epoch_end(self) -> None:
        if not self.trainer.sanity_checking:
            self._log_scores("val", self.trainer.num_val_batches, self.trainer.val_dataloaders)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self.trainer.num_test_batches, self.trainer.test_dataloaders)

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        state[LIGHTNING_KEY] = config_of(self.model)

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        saved = checked_config(state.get(LIGHTNING_KEY), "The checkpoint")
        require_same_network(self.model, saved, "The checkpoint")
        self.model.record = Record.in_config(saved)
        self.has_weights = True

    def _require_weights(self) -> None:
        if not self.has_weights:
            raise ValueError("The model has no weights yet. Give --ckpt_path FILE or --model.start_from NAME.")

    def _start_scoring(self, protocols: Sequence[Protocol]) -> None:
        self._require_weights()
        self.metric = ReIDMetric(protocols, distance=self.model.own_distance, pool=self.model.pool).to(self.device)

    def _log_scores(self, stage: str, batches: list[float], loaders: Any) -> None:
        if batches[0] < len(loaders[0]):
            rank_zero_warn(f"No {stage} score: a batch limit left images out, and part of a gallery has no true score.")
            return
        for name, value in self.metric.compute().items():
            # Every process holds the same value, which their maximum keeps to the last bit.
            self.log(f"{stage}/{name}", value, prog_bar=name == "mAP", sync_dist=True, reduce_fx="max", batch_size=1)
        self.metric.reset()
