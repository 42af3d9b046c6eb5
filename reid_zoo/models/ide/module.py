"""Training IDE, as published or with the additions of Luo et al.'s "Bag of Tricks" (2019)."""

from collections.abc import Sequence
from math import inf
from typing import Any, Literal

import torch
import torch.nn.functional as F

from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Kind
from reid_zoo.io.batches import read_batch
from reid_zoo.io.images import Size
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone, Pooling
from reid_zoo.networks.base import ZooModel
from reid_zoo.storage import checkpoint
from reid_zoo.training.embedding import EmbeddingModule, needs_map
from reid_zoo.training.pruning import prune_mlps
from reid_zoo.training.transfer import keep_blocks, transfer_weights
from reid_zoo.zoo.loading import load, locate

NOBODY_WEIGHT = 0.25  # to overlook a person is the worse mistake
PRUNING_CROPS = 512


class IDEModule(EmbeddingModule):
    """Trains a backbone to classify the training people, to imitate a teacher, or both.

    Args:
        backbone: Any CNN or vision transformer of timm, with the tag of its weights.
        input_size: Height and width.
        pooling: How positions become one vector. The token kinds need a transformer.
        last_stride: 1 doubles the resolution of a CNN's last stage.
        bn_neck: Put batch norm between the triplet loss's features and the embedding.
        mean: Of R, G and B in [0, 1]; by default the backbone's.
        std: Likewise.
        dropout: Before the classifier.
        mirror: Embed each crop together with its mirror image, which takes twice as long.
        depth: Keep only so many of a vision transformer's first blocks.
        teacher_blocks: Which blocks of the first teacher or of `start_from` a student with a smaller `depth` begins
            with; by default, evenly spaced ones.
        marks_nobody: End each embedding with the chance that the crop shows no person, as learnt from `nobody` data.
            By default, if `start_from` does.
        mlp_width: Hidden units in each of a vision transformer's MLPs. Wider ones of `start_from` are pruned to it.
            By default, as many as `start_from` has.
    """

    model: IDE
    knows_nobody = False  # whether `start_from` has learnt to

    def __init__(
        self,
        backbone: str = "resnet50.tv_in1k",
        input_size: Size = (256, 128),
        pooling: Pooling = "avg",
        last_stride: Literal[1, 2] = 2,
        bn_neck: bool = True,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        dropout: float = 0.0,
        mirror: bool = False,
        depth: int | None = None,
        teacher_blocks: Sequence[int] | None = None,
        marks_nobody: bool | None = None,
        mlp_width: int | None = None,
        **kwargs: Any,
    ) -> None:
        inherited = start_arguments(kwargs)
        model = IDE(
            backbone,
            input_size,
            pooling,
            last_stride,
            bn_neck,
            needs_map(kwargs),
            mean,
            std,
            mirror,
            depth,
            inherited.get("marks_nobody", False) if marks_nobody is None else marks_nobody,
            inherited.get("mlp_width") if mlp_width is None else mlp_width,
        )
        self.teacher_blocks = teacher_blocks
        super().__init__(model, **kwargs)
        if self.backbone.mlp_width is not None and self.optimization.rewind:
            raise ValueError("rewind goes back to timm's weights, which do not fit an mlp_width.")
        self.identity.dropout = torch.nn.Dropout(dropout)

    def begin_with(self, start: ZooModel, source: str) -> None:
        self.knows_nobody = getattr(start, "marks_nobody", False)
        if isinstance(start, IDE) and (self.backbone.mlp_width or inf) < (start.backbone.mlp_width or inf):
            self.has_weights = False  # pruning needs the training crops, so it waits for `initialise`
            return
        if (numbers := take_over(self.model, start, self.teacher_blocks)) is None:
            super().begin_with(start, source)
        self._note_blocks(numbers)

    def kinds_used(self) -> set[Kind]:
        return super().kinds_used() | ({"nobody"} if self.model.marks_nobody else set())

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        kinds = {part.kind for part in self.data.parts}
        if self.model.marks_nobody:
            if "nobody" not in kinds and not self.knows_nobody:
                raise ValueError("marks_nobody needs a nobody set in the data, or a start_from that has learnt it.")
            self.model.nobody.requires_grad_("nobody" in kinds)
        if kinds == {"nobody"}:
            raise ValueError("The data shows nobody. Mix it with crops of people.")

    def initialise(self) -> None:
        if self.start_from is not None:
            return self.begin_with(self._pruned(load(self.start_from, device=self.device)), self.start_from)
        source = None if self.distillation is None else self.distillation.teachers[0].model
        numbers = None if source is None else transfer_weights(source, self.backbone, self.teacher_blocks)
        if numbers is None:
            super().initialise()
        self._note_blocks(numbers)

    def timm_network(self) -> torch.nn.Module:
        if (numbers := self.model.record.training.get("blocks")) is None:
            return super().timm_network()
        network: torch.nn.Module = Backbone(self.backbone.name, self.backbone.input_size).pretrained()
        keep_blocks(network, numbers)
        return network

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        features, labelled = self.model.backbone(pixels), batch.labelled()
        people, known = len(pixels) - batch.nobody, len(labelled.images)
        centred = self.model.neck(features[:people])
        losses = self.identity_losses(features[:known], centred[:known], labelled) if known else {}
        if self.distillation is not None:
            losses |= self.distillation(centred, batch.targets)
        if batch.nobody:
            logits = self.model.nobody(features)[:, 0].float()
            losses["nobody"] = F.softplus(logits[:people]).mean() + NOBODY_WEIGHT * F.softplus(-logits[people:]).mean()
        return losses

    def _pruned(self, start: Any) -> Any:
        sets = [part.fitting.train for part in self.data.parts if part.kind != "nobody"]
        spaced = (samples[:: 1 + len(samples) * len(sets) // PRUNING_CROPS] for samples in sets)
        paths = [sample.path for samples in spaced for sample in samples]
        pixels = start.normalise(read_batch(paths, start.input_size).to(self.device))
        prune_mlps(start.backbone, self.backbone.mlp_width or 0, pixels)
        return start

    def _note_blocks(self, numbers: list[int] | None) -> None:
        if numbers is not None and self.backbone.depth is not None:
            self.model.record.training["blocks"] = numbers


def take_over(model: IDE, start: ZooModel, chosen: Sequence[int] | None = None) -> list[int] | None:
    """As `transfer_weights`, from an IDE model that reads crops alike, with any last layers that both have."""

    def reading(one: IDE) -> object:
        return one.preprocessing, one.backbone.pooling, one.backbone.last_stride

    if not isinstance(start, IDE) or reading(start) != reading(model):
        return None
    if (numbers := transfer_weights(start, model.backbone, chosen)) is not None:
        ends = {name: t for name, t in start.state_dict().items() if not name.startswith("backbone.")}
        model.load_state_dict(ends, strict=False)
    return numbers


def start_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the network that a module with these options starts from, if any."""
    source = options.get("start_from")
    return {} if source is None else dict(checkpoint.read(locate(source)).config["arguments"])
