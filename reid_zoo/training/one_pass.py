"""The LightningModule of methods that need no gradients."""

from typing import Any

import torch
from torch import nn

from reid_zoo.data.loaders import ImageBatch, Needs
from reid_zoo.evaluation.metric import GatheredEmbeddings
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.ranking import ReIDModule


class OnePassModule(ReIDModule):
    """Sees each of `paths` once, on whichever process, and then concludes on all of them. The run ends there."""

    def __init__(self, model: ReIDModel, start_from: str | None = None) -> None:
        super().__init__(model, start_from)
        self.automatic_optimization = False
        self.for_ddp = nn.Parameter(torch.zeros(()))  # it refuses a module with nothing to train
        self.concluded = False

    def paths(self) -> list[str]:
        raise NotImplementedError

    def collect(self, images: torch.Tensor) -> torch.Tensor:
        """A vector for each of the images, as `forward` takes them."""
        raise NotImplementedError

    def conclude(self, collected: torch.Tensor) -> None:
        """Set the model from the vectors of all `paths`, in order and on the CPU."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.model.requires_grad_(False)  # or DDP would wait for its gradients

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """It learns nothing. Lightning saves no checkpoint without a step, and a gradient scaler needs gradients."""
        return torch.optim.SGD([self.for_ddp], lr=0)

    def needs(self) -> Needs:
        paths = self.paths()
        self.collected, self.concluded = GatheredEmbeddings(paths), False
        return Needs(once=paths)

    def training_step(self, batch: ImageBatch) -> None:
        with self.exactly(), self.model.inference():
            self.collected.update(self.collect(batch.images), batch.rows)
        optimizer: Any = self.optimizers()
        self.manual_backward(0 * self.for_ddp)
        optimizer.step()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx + 1 == len(self.trainer.train_dataloader or ()):
            self.conclude(self.collected.compute().cpu())
            self.collected.reset()
            self.concluded = self.trainer.should_stop = True

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.model.record.training["precision"] = "32-true"

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._require_conclusion()
        super().on_validation_start()

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        self._require_conclusion()
        super().on_save_checkpoint(state)

    def on_train_end(self) -> None:
        self._require_conclusion()

    def _require_conclusion(self) -> None:
        if not self.concluded:
            raise ValueError("This method solves once it has seen every image: set no limit on steps or batches.")
