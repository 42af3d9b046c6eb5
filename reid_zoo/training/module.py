"""The base of every LightningModule of the zoo, whatever its model does."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_warn
from torchmetrics import Metric

from reid_zoo.data.loaders import ImageBatch, Needs
from reid_zoo.data.module import ReIDDataModule, run_seed
from reid_zoo.data.samples import Kind, Protocol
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


class ZooModule(LightningModule):
    """Gives `model` its first weights, records where they come from, and scores it by the subclass's `metric_for`.

    Args:
        model: What is saved, and all that inference uses.
        start_from: A model with the same network, as `reid_zoo.load` takes it, whose weights to begin with.
    """

    model: Any  # each subclass knows its own kind
    saves_half = True  # whether `fit` rounds the weight matrices to float16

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

    def initialise(self) -> None:
        """Give `model` its first weights, when neither a checkpoint nor `start_from` has."""

    def needs(self) -> Needs:
        """What the DataModule is to put in the training batches."""
        return Needs()

    def kinds_used(self) -> set[Kind]:
        """The kinds of training set that it can learn from."""
        return {"labelled"}

    def metric_for(self, protocols: Sequence[Protocol]) -> Metric:
        """What `validation_step` updates. It computes the scores to log, by name."""
        raise NotImplementedError

    def exactly(self) -> torch.autocast:
        """Float32 whatever the Trainer's precision, for all that is scored, saved or solved."""
        return torch.autocast(self.device.type, enabled=False)

    def setup(self, stage: str) -> None:
        if type(self.trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            self.trainer.strategy.checkpoint_io = AtomicCheckpoints()
        for part in self.data.parts if stage == "fit" else ():
            if part.kind not in self.kinds_used():
                raise ValueError(f"This recipe cannot learn from {part.name}{REMEDIES[part.kind]}")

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
        self._start_scoring()

    def on_test_start(self) -> None:
        self._start_scoring()

    def on_predict_start(self) -> None:
        self._require_weights()

    def validation_step(self, batch: ImageBatch) -> None:
        self.metric.update(*self.predict_step(batch))

    def test_step(self, batch: ImageBatch) -> None:
        self.validation_step(batch)

    def predict_step(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """The model's outputs, and their rows in the loader's paths."""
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
        if self.trainer.state.fn != "fit":  # only that builds what training needs beside the model
            for name in state["state_dict"].keys() - self.state_dict().keys():
                if not name.startswith("model."):
                    del state["state_dict"][name]

    def _require_weights(self) -> None:
        if not self.has_weights:
            raise ValueError("The model has no weights yet. Give --ckpt_path FILE or --model.start_from NAME.")

    def _start_scoring(self) -> None:
        protocols = self.data.protocols_to_score(self.model.record.trained_on)
        self._require_weights()
        self.metric = self.metric_for(protocols).to(self.device)

    def _log_scores(self, stage: str, batches: list[float], loaders: Any) -> None:
        if batches[0] < len(loaders[0]):
            rank_zero_warn(f"No {stage} score: a batch limit left images out, and a true score takes all of them.")
            return
        for number, (name, value) in enumerate(self.metric.compute().items()):
            # Every process holds the same value, which their maximum keeps to the last bit.
            self.log(f"{stage}/{name}", value, prog_bar=not number, sync_dist=True, reduce_fx="max", batch_size=1)
        self.metric.reset()
