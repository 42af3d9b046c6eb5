"""Training CVSL."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.body import Body
from reid_zoo.data.cache import cached
from reid_zoo.data.images import Size
from reid_zoo.data.keypoints import read_keypoints
from reid_zoo.data.loaders import Needs, TrainBatch
from reid_zoo.data.repaint import garments, mean_colour, repainted
from reid_zoo.data.samples import samples_in
from reid_zoo.models.cvsl.balance import balance
from reid_zoo.models.cvsl.fusion import FusionKind
from reid_zoo.models.cvsl.losses import look_alike_loss, viewpoint_loss
from reid_zoo.models.cvsl.network import CVSL
from reid_zoo.models.ide.module import take_over
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.pose.network import BATCH_SIZE, as_pose
from reid_zoo.networks.backbone import Backbone, Pooling
from reid_zoo.networks.base import ZooModel, network_of
from reid_zoo.networks.config import identity_of, take_weights
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage.checkpoint import LIGHTNING_KEY, checked_config
from reid_zoo.training.classifier import CAL_START, Objective, identity_classifier
from reid_zoo.training.losses import Loss
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.student import Lessons, StudentModule
from reid_zoo.training.whitening import WithinPersonScatter
from reid_zoo.zoo.loading import load

JOINT_NOISE = 0.01  # where the crop is 2 across; it makes the cached skeletons harder to learn by heart


class CVSLModule(StudentModule):
    """Trains both branches and their fusion. The pose network stays as it is.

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
        label_smoothing: Share of the target spread over all people.
        triplet_weight: Of the batch-hard triplet loss on the fused features.
        triplet_margin: Its margin; by default the soft margin.
        cal_weight: Of the clothes-based adversarial loss on the fused features.
        cal_start: Share of the run after which that loss applies.
        whitening: How strongly last linear maps play down what varies within a person; 0 leaves them out.
        optimization: Optimiser, rates and schedule.
        augmentation: Random changes to the training images.
        pretrained: Begin with timm's weights for the backbone, downloaded on first use.
        start_from: Begin with a CVSL model of the zoo, or with an IDE model as the appearance branch.
        extra_losses: Further terms of your own, on the fused features.
        limb_widths: Tell the shape branch how wide the mask is along each bone.
        identity_weight: Of the classifier's loss on the fused features; 0 leaves it out.
        proxy_weight: Of a ranking loss against every training person in every camera; 0 leaves it out.
        teacher: A model whose embedding of each repainted and augmented crop the appearance branch is to imitate.
        teacher_weight: Of one less the cosine between the two.
        ranking_weight: Of the difference in how student and teacher rank the last few thousand crops.
        student_augmentation: Further random changes that neither the teacher nor the shape branch sees.
        teacher_emphasis: How strongly a last linear map stresses the features that predict a teacher of another size.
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
        label_smoothing: float = 0.1,
        triplet_weight: float = 0.2,
        triplet_margin: float | None = None,
        cal_weight: float = 0.0,
        cal_start: float = CAL_START,
        whitening: float = 0.0,
        optimization: Optimization = Optimization(),
        augmentation: Augmentation = Augmentation(),
        pretrained: bool = True,
        start_from: str | None = None,
        extra_losses: list[Loss] | None = None,
        limb_widths: bool = True,
        identity_weight: float = 1.0,
        proxy_weight: float = 0.0,
        teacher: str | ReIDModel | None = None,
        teacher_weight: float = 20.0,
        ranking_weight: float = 2.0,
        student_augmentation: Augmentation | None = None,
        teacher_emphasis: float = 0.0,
    ) -> None:
        if not 0 <= repaint <= 1 or (repaint and cal_weight):
            raise ValueError("repaint must be from 0 to 1, and 0 with cal_weight: repainted clothes have no label.")
        if teacher is not None and fusion == "shape":
            raise ValueError("A teacher teaches the appearance branch, which fusion 'shape' leaves out.")
        self.lessons = Lessons(teacher, teacher_weight, ranking_weight, student_augmentation, teacher_emphasis)
        estimator = as_pose(load(pose, device="cpu"))
        with torch.device("meta"):
            appearance = IDE(backbone, input_size, pooling, last_stride, linear_map=self.lessons.need_map(whitening))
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
        objective = Objective(
            identity_weight=identity_weight,
            proxy_weight=proxy_weight,
            label_smoothing=label_smoothing,
            triplet_weight=triplet_weight,
            triplet_margin=triplet_margin,
            cal_weight=cal_weight,
            cal_start=cal_start,
            whitening=whitening,
            extra_losses=extra_losses or (),
        )
        super().__init__(model, objective, optimization, augmentation, pretrained, start_from)
        self.keypoints, self.repaint = keypoints, repaint
        self.viewpoint_weight, self.look_alike_weight = viewpoint_weight, look_alike_weight
        self.appearance_variation = WithinPersonScatter(appearance.dimensions) if whitening > 0 else None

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
        branches = {name: getattr(self.model, name).dimensions for name in self.model.fusion.branches}
        self.branch_classifiers = nn.ModuleDict({b: identity_classifier(d, people) for b, d in branches.items()})

    def whitened(self) -> list[tuple[NeckedModel, WithinPersonScatter | None]]:
        return [*super().whitened(), (self.model.appearance, self.appearance_variation)]

    def refresh(self) -> None:
        super().refresh()
        if self.trainer.state.fn == "fit" and self.balanced_at != self.global_step:
            held_back = list(dict.fromkeys(samples_in(self.data.fitting.protocols)))
            balance(self.model, held_back or self.data.labelled)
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

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        assert batch.body is not None
        images, known = batch.images, len(batch.labelled().images)
        if self.repaint:  # the whole batch lends its fabrics
            images = torch.cat([repainted(images, batch.body, self.repaint)[:known], images[known:]])
        body = batch.body._replace(joints=batch.body.joints + JOINT_NOISE * torch.randn_like(batch.body.joints))
        return super().augmented(batch._replace(images=images, body=body))

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        assert batch.body is not None
        branches = self.model.branches(pixels, batch.body, self.model.fusion.branches)
        losses = self.imitation_losses(branches["appearance"], batch) if self.teacher else {}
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
            losses[f"{name}_identity"] = self.classification(self.branch_classifiers[name], features, batch)
            if self.viewpoint_weight:
                across_views = viewpoint_loss(features, batch.people, batch.body.viewpoint)
                losses[f"{name}_viewpoint"] = self.viewpoint_weight * across_views
        if (appearance := branches.get("appearance")) is not None:
            if self.appearance_variation is not None:
                self.appearance_variation.update(appearance, batch.people)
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
