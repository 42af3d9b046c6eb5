"""Fitting a text map to a trained model."""

import copy
from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F

from reid_zoo.adaptation.network import Adapted
from reid_zoo.data.cache import by_content
from reid_zoo.data.samples import Kind
from reid_zoo.files import file_fingerprint
from reid_zoo.io.batches import in_batches, read_batches
from reid_zoo.models.text.fitting import fit_text_map
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.networks.siglip import CROP_SIZE, REGIONS, RegionEncoder, text_features
from reid_zoo.progress import progress_bar
from reid_zoo.runtime.routes import routed
from reid_zoo.training.one_pass import OnePassModule
from reid_zoo.zoo.catalogue import DEFAULT_MODEL
from reid_zoo.zoo.loading import load_reid

CROPS_AT_ONCE = 16


class TextMapModule(OnePassModule):
    """Shows each training crop to a model and to SigLIP, and solves once. The model embeds as before.

    Args:
        start_from: A deep model of the zoo, or a checkpoint.
        encoder: A SigLIP or SigLIP 2 of a fixed size with patches of 16 pixels, as a Hub id or a folder.
        prompts: How many generated descriptions the map is fitted to.
    """

    model: ReIDModel
    saves_half = False  # or its galleries and sites would take it for another model

    def __init__(
        self, start_from: str = DEFAULT_MODEL, encoder: str = "google/siglip2-base-patch16-224", prompts: int = 1500
    ) -> None:
        network = load_reid(start_from, device="cpu")
        if not network.adaptable or prompts < 2:
            raise ValueError("A text map needs a deep model, not a descriptor or a learnt metric, and some prompts.")
        super().__init__(network)
        self.has_weights, self.own_record = True, copy.deepcopy(network.record)
        self.encoder, self.prompts = encoder, prompts

    def kinds_used(self) -> set[Kind]:
        return {"labelled", "unlabelled"}

    def on_train_start(self) -> None:
        regions = RegionEncoder(self.encoder, self.device)
        self.features = torch.cat([self._features(regions, [s.path for s in p.fitting.train]) for p in self.data.parts])

    def paths(self) -> list[str]:
        return [sample.path for sample in self.data.fitting.train]

    def collect(self, images: torch.Tensor) -> torch.Tensor:
        model = self.model.base if isinstance(self.model, Adapted) else self.model
        with routed(model.routes()):
            embeddings: torch.Tensor = model(images)
        return embeddings

    def conclude(self, collected: torch.Tensor) -> None:
        people, marks = ~self.model.shows_nobody(collected), self.model.marks_nobody
        embeddings, encode = collected[people, : collected.shape[1] - marks], partial(text_features, self.encoder)
        with self.exactly():
            text_map = fit_text_map(embeddings, self.features[people].float(), encode, self.prompts)
        self.model.text_map = F.pad(text_map, (0, int(marks))).half().float()
        # Its weights, name and scores are still those of its own training.
        sets = [{key: one.get(key) for key in ("name", "title", "terms", "images")} for one in self.data.provenance()]
        self.model.record = self.own_record
        self.model.record.training["text_map"] = {"encoder": self.encoder, "sets": sets}

    def _features(self, regions: RegionEncoder, paths: Sequence[str]) -> torch.Tensor:
        """They take far longer than the rest, so they are cached for other models."""
        batches = in_batches(paths, CROPS_AT_ONCE)
        crops = progress_bar(read_batches(batches, CROP_SIZE), len(batches), "Asking SigLIP")
        key = [self.encoder, REGIONS, *map(file_fingerprint, paths)]
        shape = (len(paths), 1 + len(REGIONS), regions.width)
        return by_content(key, (regions(images).half() for images in crops), shape)
