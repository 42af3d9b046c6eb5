"""Training CVSL."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from reid_zoo.data.body import Body
from reid_zoo.data.cache import cached
from reid_zoo.data.keypoints import read_keypoints
from reid_zoo.data.loaders import Needs, TrainBatch
from reid_zoo.data.repaint import garments, mean_colour, repainted
from reid_zoo.data.samples import samples_in
from reid_zoo.io.images import Size
from reid_zoo.models.cvsl.fusion import FusionKind
from reid_zoo.models.cvsl.losses import look_alike_loss, viewpoint_loss
from reid_zoo.models.cvsl.network import CVSL
from reid_zoo.models.cvsl.shape_weight import fit_shape_weight
from reid_zoo.models.ide.module import start_arguments, take_over
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.pose.network import BATCH_SIZE, as_pose
from reid_zoo.networks.backbone import Backbone, Pooling
from reid_zoo.networks.base import ZooModel, network_of
from reid_zoo.networks.config import identity_of, take_weights
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.storage.checkpoint import LIGHTNING_KEY, checked_config
from reid_zoo.training.embedding import EmbeddingModule, needs_map
from reid_zoo.zoo.loading import load

JOINT_NOISE = 0.01  # where the crop is 2 across; it makes the cached skeletons harder to learn by heart


class CVSLModule(EmbeddingModule):
    """Trains both branches and their fusion. The pose network stays as it is.

    The identity losses apply to the fused features, and a teacher teaches the appearance branch. `start_from` is a CVSL
    model, or an IDE model for that branch.

    Args:
        backbone: The appearance branch: any CNN or vision transformer of timm, with the tag of its weights.
        input_size: Height and width.
        pooling: How positions become one vector. The token kinds need a transformer.
        last_stride: 1 doubles the resolution of a CNN's last stage.
        pose: The pose model that goes into the checkpoint, and by default finds the training joints.
        keypoints: Other training joints: a file of `reid-zoo keypoints`, or a folder of mmpose's JSON.
        fusion: "adaptive"; for ablations "concatenation", or "appearance" or "shape" alone.
        width: Mix the branches in a space of this size, as the paper does. By default they stay side by side.
        repaint: Chance that a labelled crop gets other clothes.
        viewpoint_weight: Of each branch's viewpoint-aware loss.
        look_alike_weight: Of the appearance branch's loss against strangers in similar clothes.
        limb_widths: Tell the shape branch how wide the mask is along each bone.
        triplet_weight: Of the batch-hard triplet loss; 0 leaves it out.
    """

    model: CVSL
    balanced_at = 0  # the step

    def __init__(
        self,
        backbone: str = "resnet50.tv_in1k",
        input_size: Size = (384, 192),
        pooling: Pooling = "max-avg",
        last_stride: Literal[1, 2] = 1,
        pose: str = "pose",
        keypoints: str | None = None,
        fusion: FusionKind = "adaptive",
        width: int | None = None,
        repaint: float = 0.0,
        viewpoint_weight: float = 0.5,
        look_alike_weight: float = 0.2,
        limb_widths: bool = True,
        triplet_weight: float = 0.2,
        **kwargs: Any,
    ) -> None:
        estimator = as_pose(load(pose, device="cpu"))
        start = start_arguments(kwargs)
        shape = {"linear_map": needs_map(kwargs), "mlp_width": start.get("appearance", start).get("mlp_width")}
        with torch.device("meta"):
            appearance = IDE(backbone, input_size, pooling, last_stride, **shape)
        model = CVSL(
            appearance.arguments(),
            network_of(estimator),
            fusion,
            width,
            limb_widths=limb_widths,
            whole_body=width is None,
            **appearance.preprocessing,
        )
        model.pose.load_state_dict(estimator.state_dict())
        model.record.training["pose"] = estimator.record.summary()
        super().__init__(model, triplet_weight=triplet_weight, **kwargs)
        if not 0 <= repaint <= 1 or (repaint and self.identity.cal_weight):
            raise ValueError("repaint must be from 0 to 1, and 0 with cal_weight: repainted clothes have no label.")
        if self.distillation is not None and fusion == "shape":
            raise ValueError("A teacher teaches the appearance branch, which fusion 'shape' leaves out.")
        self.keypoints, self.repaint = keypoints, repaint
        self.viewpoint_weight, self.look_alike_weight = viewpoint_weight, look_alike_weight

    @property
    def backbone(self) -> Backbone:
        return self.model.appearance.backbone

    @property
    def student(self) -> NeckedModel:
        return self.model.appearance

    def begin_with(self, start: ZooModel, source: str) -> None:
        if isinstance(start, CVSL):
            self.model.whole_body, self.model.record.training["pose"] = start.whole_body, start.record.training["pose"]
        if take_over(self.model.appearance, start) is None:
            take_weights(self.model.appearance if isinstance(start, IDE) else self.model, start, source)

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        saved = checked_config(state.get(LIGHTNING_KEY), "The checkpoint")
        self.model.whole_body = saved["arguments"].get("whole_body", False)  # no option, so the checkpoint decides
        super().on_load_checkpoint(state)

    def build_heads(self, people: int) -> None:
        super().build_heads(people)
        for name in self.model.fusion.branches:
            self.identity.add_classifier(name, getattr(self.model, name).dimensions, people)

    def whitened(self) -> dict[str, NeckedModel]:
        return super().whitened() | {"appearance": self.model.appearance}

    def refresh(self) -> None:
        super().refresh()
        if self.trainer.state.fn == "fit" and self.balanced_at != self.global_step:
            held_back = list(dict.fromkeys(samples_in(self.data.fitting.protocols)))
            fit_shape_weight(self.model, held_back or self.data.labelled)
            self.balanced_at = self.global_step

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and not self.people:
            raise ValueError("CVSL needs some people with labels. Mix the unlabelled crops with a labelled set.")
        for idle in {"appearance", "shape"} - set(self.model.fusion.branches):
            self.model.get_submodule(idle).requires_grad_(False)

    def needs(self) -> Needs:
        paths, training = [sample.path for sample in self.data.fitting.train], self.model.record.training
        row_shape, version = Body.unknown(1).packed().shape[1:], identity_of(self.model.pose)
        bodies = cached(paths, self.data.cache_owner, self._bodies(paths), row_shape, np.dtype(np.float16), version)
        training["keypoints"] = training["pose"]["name"]
        if self.keypoints is not None:
            given, training["keypoints"] = read_keypoints(self.keypoints, paths)
            packed = given.packed()
            bodies = packed.where(packed.isfinite(), bodies)  # mmpose has neither yaw nor mask
        return Needs(bodies, across_viewpoints=self.viewpoint_weight > 0)

    def view(self, batch: TrainBatch) -> TrainBatch:
        assert batch.body is not None
        images, known = batch.images, len(batch.labelled().images)
        if self.repaint:  # the whole batch lends its fabrics
            images = torch.cat([repainted(images, batch.body, self.repaint)[:known], images[known:]])
        body = batch.body._replace(joints=batch.body.joints + JOINT_NOISE * torch.randn_like(batch.body.joints))
        return super().view(batch._replace(images=images, body=body))

    def view_options(self) -> list[object]:
        masks = identity_of(self.model.pose), self.keypoints and Path(self.keypoints).name
        return [*super().view_options(), *((self.repaint, masks) if self.repaint else ())]

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        assert batch.body is not None
        branches = self.model.branches(pixels, batch.body, self.model.fusion.branches)
        losses = {} if self.distillation is None else dict(self.distillation(branches["appearance"], batch.targets))
        labelled = batch.labelled()
        known = slice(len(labelled.images))
        return losses | self._labelled_losses(pixels[known], {b: x[known] for b, x in branches.items()}, labelled)

    def _labelled_losses(
        self, pixels: torch.Tensor, branches: dict[str, torch.Tensor], batch: TrainBatch
    ) -> dict[str, torch.Tensor]:
        assert batch.body is not None
        # Side by side, the branches train with equal weights: theirs can only be judged on people not trained on.
        fused = self.model.fusion(branches)[0] if self.model.fusion.width else torch.cat([*branches.values()], dim=1)
        losses = self.identity_losses(fused, self.model.neck(fused), batch)
        for name, features in branches.items():
            losses[f"{name}_identity"] = self.identity.classification(name, features, batch)
            if self.viewpoint_weight:
                across_views = viewpoint_loss(features, batch.people, batch.body.viewpoint)
                losses[f"{name}_viewpoint"] = self.viewpoint_weight * across_views
        if (appearance := branches.get("appearance")) is not None:
            self.note_scatter("appearance", appearance, batch)
            if self.look_alike_weight:
                colours = torch.cat([mean_colour(pixels, g).flatten(1) for g in garments(batch.body, pixels)], dim=1)
                losses["look_alike"] = self.look_alike_weight * look_alike_loss(appearance, batch.people, colours)
        return losses

    def _bodies(self, paths: list[str]) -> Iterator[torch.Tensor]:
        # From crops at the model's input size, as `embed` will find them.
        for images in self.model.batches(paths, BATCH_SIZE, progress=True):
            with self.model.pose.inference():
                rows = self.model.pose.locate(images).packed().cpu()
            yield rows
