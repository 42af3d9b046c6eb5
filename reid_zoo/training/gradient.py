"""The LightningModule of methods that learn by gradient descent."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from lightning.pytorch.utilities import rank_zero_warn
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torchmetrics import Metric

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.loaders import TrainBatch, TrainLoader
from reid_zoo.data.module import run_seed
from reid_zoo.data.samples import Protocol, people_in
from reid_zoo.networks.backbone import Backbone
from reid_zoo.networks.base import ZooModel
from reid_zoo.runtime.hardware import compile_mode, memory_format
from reid_zoo.runtime.int8 import training as int8
from reid_zoo.runtime.routes import Routes, routed, unfuse_attention
from reid_zoo.training.module import ZooModule
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.ranking import ranking_metric

SHOWN_EVERY = 10
STEPS_TO_SETTLE = 100  # after a rewind, for the statistics of the norm layers and of the whitening


class GradientModule(ZooModule):
    """Augments, optimises and resumes exactly. A subclass implements `losses`, and perhaps `build_heads`.

    The model must keep its `Backbone` under the name `backbone`. One that gives no embeddings also needs `metric_for`.

    Args:
        optimization: Optimiser, rates and schedule.
        augmentation: Random changes to the training images.
        pretrained: Begin with timm's weights for the backbone, downloaded on first use.
        start_from: Begin with a model of the zoo instead: a name, a checkpoint folder or a .ckpt.
    """

    def __init__(
        self,
        model: ZooModel,
        optimization: Optimization = Optimization(),
        augmentation: Augmentation = Augmentation(),
        pretrained: bool = True,
        start_from: str | None = None,
    ) -> None:
        super().__init__(model, start_from)
        self.optimization, self.augmentation, self.pretrained = optimization, augmentation, pretrained
        self.people: int | None = None
        self.origin: list[torch.Tensor] = []
        self.routes: Routes = {}

    @property
    def backbone(self) -> Backbone:
        return cast(Backbone, self.model.backbone)

    def build_heads(self, people: int) -> None:
        """Create the layers that only training needs."""

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        """The weighted terms to add up, by name. `pixels` are the batch's images, augmented and normalised."""
        raise NotImplementedError

    def timm_network(self) -> torch.nn.Module:
        """The backbone as it was pretrained."""
        return cast(torch.nn.Module, self.backbone.pretrained())

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        return batch.augmented(self.augmentation)

    def metric_for(self, protocols: Sequence[Protocol]) -> Metric:
        return ranking_metric(self.model, protocols)

    def setup(self, stage: str) -> None:
        if self.trainer.precision.endswith("-true") and self.trainer.precision != "32-true":
            raise ValueError(f"The precision must be 32-true, bf16-mixed or 16-mixed; got {self.trainer.precision}.")
        super().setup(stage)
        if stage == "fit":
            if (people := len(people_in(self.data.labelled))) != self.people:
                self.people = people
                self.build_heads(people)
            self.backbone.freeze(self.optimization.frozen_layers)

    def initialise(self) -> None:
        if self.pretrained:
            self.backbone.load_pretrained()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps = self.trainer.estimated_stepping_batches
        if not 0 <= steps < torch.inf:
            raise ValueError("The learning rate's schedule needs an end: set max_epochs or max_steps.")
        fused = not self.trainer.gradient_clip_val  # Lightning cannot clip for a fused optimiser in mixed precision
        optimizer, schedule = self.optimization.build(self, self.backbone.network, max(1, int(steps)), fused=fused)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        loader = cast(TrainLoader, self.trainer.train_dataloader)
        loader.resume_at = self._batches_into_epoch()
        if self.optimization.rewind and self.pretrained:  # fetched now, so that the run cannot fail near its end
            self.origin = [weight.detach() for weight in self.timm_network().parameters()]
        self.to(memory_format=memory_format(self.device))
        if self.optimization.compile and can_compile(self.device):
            mode = compile_mode(self.device, self.trainer.accumulate_grad_batches)
            self.routes = self.backbone.compiled(mode)
            if self.device.type == "cpu":
                unfuse_attention(self.backbone)
            if self.optimization.int8 and int8.is_fast(self.device):
                int8.begin(self.backbone)
                self.model.record.training["precision"] += " with int8 products"

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        steps = int(self.trainer.estimated_stepping_batches)
        if self.origin and self.global_step == steps - max(steps // 20, STEPS_TO_SETTLE):
            for weight, first in zip(self.backbone.network.parameters(), self.origin, strict=True):
                weight.detach().lerp_(first.to(weight.device), self.optimization.rewind)

    def on_train_end(self) -> None:
        self.routes = {}
        if self.optimization.int8:
            int8.finish(self.backbone)

    def training_step(self, batch: TrainBatch, batch_idx: int) -> torch.Tensor:
        # Seeded by the step, augmentation and dropout are the same whether or not the run was ever stopped.
        torch.manual_seed(hash((run_seed(), self.current_epoch, batch_idx, self.global_rank)))
        batch = self.augmented(batch)
        pixels = self.model.normalise(batch.images).contiguous(memory_format=memory_format(self.device))
        with routed(self.routes):
            losses = self.losses(pixels, batch)
        total = torch.stack(list(losses.values())).sum()
        self.log_dict({f"train/{name}": value for name, value in losses.items()} | {"train/loss": total})
        self.log("train/epoch_loss", total, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        # With prog_bar=True, Lightning would wait for the device in every step.
        if (self.global_step + 1) % SHOWN_EVERY == 0:
            self.trainer.progress_bar_metrics["train/loss"] = total.item()
        return total

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        super().on_save_checkpoint(state)
        if "loops" in state and self._batches_into_epoch():
            # Lightning counts an epoch that was stopped early as finished, and would resume with the next.
            for epochs in state["loops"]["fit_loop"]["epoch_progress"].values():
                epochs["processed"] = epochs["completed"] = epochs["started"] - 1

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        super().on_load_checkpoint(state)
        if self.trainer.state.fn == "fit" and not self.data.is_latest_in(self.model.record.trained_on):
            raise ValueError("The checkpoint was trained on other data. To fine-tune it, give it as start_from.")

    def _batches_into_epoch(self) -> int:
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        return done if done < self.trainer.num_training_batches else 0


def can_compile(device: torch.device) -> bool:
    """Whether `torch.compile` works here. It takes Triton on a GPU and a C++ compiler elsewhere."""
    try:
        torch.compile(lambda numbers: numbers.sin() + 1)(torch.ones(8, device=device))
    except RuntimeError as error:
        rank_zero_warn(f"Training goes on without compiling, which fails here: {str(error).strip().splitlines()[0]}")
        return False
    return True
