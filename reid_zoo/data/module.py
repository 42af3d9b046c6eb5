"""The DataModule behind every benchmark."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from lightning.pytorch import LightningDataModule, Trainer

from reid_zoo.data.body import Body
from reid_zoo.data.cache import decoded, remove_orphans
from reid_zoo.data.loaders import ImageLoader, Needs, TrainLoader
from reid_zoo.data.sampler import IdentitySampler, MixedSampler, Part, Sampler
from reid_zoo.data.samples import (
    Kind,
    Protocol,
    Sample,
    Split,
    all_against_all,
    grouped,
    matchable_people,
    partition,
    paths_in,
    people_in,
    samples_in,
    shuffled,
)
from reid_zoo.files import fingerprint
from reid_zoo.io.batches import find_unreadable
from reid_zoo.io.images import Size

MIN_PEOPLE = 2  # fewer can be neither told apart in training nor ranked


@dataclass(eq=False)
class ReIDDataModule(LightningDataModule):
    """Holds back validation people, decodes, samples and shards. A subclass only implements `list_splits`.

    Args:
        root: Where the data is. For a benchmark, its folder or the parent; by default $REID_ZOO_DATA/<name>.
        split: Which split to train and test on, from 0, where a benchmark has several.
        val_fraction: Share of the training people held back for validation. If under two people, there is none.
        people_per_batch: People in each process's training batch.
        images_per_person: Images of each of them.
        eval_batch_size: Images in a validation, test or prediction batch.
        skip_unreadable: List and leave out images that do not decode, instead of stopping at the first.
        share: Among several sets, how much of a batch it fills. Shares count relative to their sum.
        labels: If false, its training images are used without their identities.
    """

    name = "unnamed"  # what `--data` calls it
    terms: ClassVar[str] = "Private data; its owner sets the terms."

    root: str | Path | None = None
    split: int = 0
    val_fraction: float = 0.1
    people_per_batch: int = 16
    images_per_person: int = 4
    eval_batch_size: int = 64
    skip_unreadable: bool = False
    share: float = field(default=1.0, kw_only=True)
    labels: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__init__()
        if not 0 <= self.val_fraction < 1:
            raise ValueError(f"val_fraction must be at least 0 and under 1, not {self.val_fraction}.")
        if self.people_per_batch < MIN_PEOPLE or self.images_per_person < 1 or self.eval_batch_size < 1:
            raise ValueError("people_per_batch must be at least 2; images_per_person and eval_batch_size at least 1.")
        if not 0 < self.share < torch.inf:
            raise ValueError(f"share must be above 0, not {self.share}.")

    def list_splits(self) -> list[Split]:
        raise NotImplementedError

    @property
    def source(self) -> str:
        """Equal for DataModules that draw on the same people."""
        return self.name

    @property
    def cache_owner(self) -> str:
        return f"{self.source}/{self.split}"

    @property
    def kind(self) -> Kind:
        return "labelled" if self.labels else "unlabelled"

    @cached_property
    def parts(self) -> Sequence[ReIDDataModule]:
        """The sets that it trains on, in the order of `fitting.train`."""
        return [self]

    @property
    def labelled(self) -> Sequence[Sample]:
        """The training samples whose labels are used. They come first among all."""
        return self.fitting.train[: sum(len(part.fitting.train) for part in self.parts if part.kind == "labelled")]

    @cached_property
    def splits(self) -> list[Split]:
        splits = self.list_splits()
        if not self.skip_unreadable:
            return splits
        paths = {sample.path for split in splits for sample in (*split.train, *samples_in(split.protocols))}
        unreadable = find_unreadable(sorted(paths))
        return [_without(split, unreadable) for split in splits]

    @property
    def current(self) -> Split:
        if not 0 <= self.split < len(self.splits):
            raise ValueError(f"{self.name} has no split {self.split}; the last is {len(self.splits) - 1}.")
        return self.splits[self.split]

    def test_protocols(self, splits: Sequence[int] | None = None) -> list[Protocol]:
        """The protocols of the given splits, or of the current one."""
        chosen = [self.current] if splits is None else [self.splits[number] for number in splits]
        if not chosen[0].protocols:
            raise ValueError(f"{self.root} has no test people: see its labels, test_fraction or split column.")
        return [protocol for split in chosen for protocol in split.protocols]

    @cached_property
    def fitting(self) -> Split:
        """The training people alone, divided into those trained on and those held back for validation."""
        samples = self.current.train
        people = len(people_in(samples))
        if people < MIN_PEOPLE:
            raise ValueError(
                f"Training needs {MIN_PEOPLE} people, but {self.root or self.name} has {people} besides its test "
                "people. For your own data, test_fraction 0 trains on everybody."
            )
        wanted = min(round(people * self.val_fraction), people - MIN_PEOPLE)
        held_back = shuffled(matchable_people(samples), "validation")[:wanted]
        if len(held_back) < MIN_PEOPLE:
            return Split(samples, [])
        validation, train = partition(samples, held_back)
        return Split(train, all_against_all(validation))

    def summary(self) -> str:
        """What was found, for the user to check before anything slow. It raises if the test could have no score."""
        sides = {"training": self.current.train, "test": set(samples_in(self.current.protocols))}
        if self.current.protocols and len(cameras := {s.camera for s in sides["test"]}) == 1 and None not in cameras:
            raise ValueError(
                f"All test images of {self.name} are from one camera, but a match must come from another. For your own "
                "pictures, use --data folder, which then matches any two images."
            )
        return (
            f"{self.name} has " + ", and ".join(_counted(side, found) for side, found in sides.items() if found) + "."
        )

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        """Marks by which these people can be recognised later, without their names."""
        return {fingerprint(f"{self.source}/{person}".encode()) for person in people_in(samples)}

    def provenance(self) -> list[dict[str, Any]]:
        """What a checkpoint records of each training set. It holds no path and no person's name."""
        people = grouped(self.fitting.train, lambda sample: sample.person)
        entry = {
            "name": self.name,
            "terms": self.terms,
            "split": self.split,
            "people": len(people),
            "images": len(self.fitting.train),
            "held_back_people": len(people_in(self.current.train)) - len(people),
            "fingerprints": " ".join(sorted(self.fingerprints(samples[0] for samples in people.values()))),
        }
        return [entry if self.labels else entry | {"kind": self.kind}]

    def shows_trained_people(self, protocols: Sequence[Protocol], trained_on: Sequence[Mapping[str, Any]]) -> bool:
        """Whether a model with these `provenance` records was trained on anybody whom `protocols` rank."""
        seen = {mark for record in trained_on for mark in record["fingerprints"].split()}
        return bool(seen and seen & self.fingerprints(set(samples_in(protocols))))

    def unseen_splits(self, trained_on: Sequence[Mapping[str, Any]]) -> list[int]:
        """The splits on which such a model can be tested."""
        unseen = [
            n for n, split in enumerate(self.splits) if not self.shows_trained_people(split.protocols, trained_on)
        ]
        if not unseen:
            raise ValueError(
                f"The model was trained on some of the test people of this {self.name} data, so its score would be "
                "too high. Test it on the division that it was trained with, or on other people."
            )
        return unseen

    def protocols_to_score(self, trained_on: Sequence[Mapping[str, Any]]) -> Sequence[Protocol]:
        """Those of the Trainer's present stage, unless a model with these records was trained on their people."""
        stage = self._trainer().state.fn
        if stage == "test":
            if self.split not in (unseen := self.unseen_splits(trained_on)):
                raise ValueError(f"The model was trained on test people of split {self.split}. Use split {unseen[0]}.")
            return self.test_protocols()
        if stage == "validate" and self.shows_trained_people(self.fitting.protocols, trained_on):
            raise ValueError("The model was trained on some validation people. Use the data options of its training.")
        return self.fitting.protocols

    def is_latest_in(self, trained_on: Sequence[Mapping[str, Any]]) -> bool:
        """Whether these records end with the present data, as those of a run that can be resumed on it do."""
        now = self.provenance()
        marks = [[(data["fingerprints"], data["images"]) for data in sets] for sets in (now, trained_on[-len(now) :])]
        return marks[0] == marks[1]

    def prepare_data(self) -> None:
        remove_orphans()

    def train_dataloader(self) -> TrainLoader | ImageLoader:
        trainer = self._trainer()
        needs: Needs = cast(Any, trainer.lightning_module).needs()
        if needs.once is not None:
            return self.image_batches(needs.once)
        pixels = [decoded([s.path for s in p.fitting.train], self._input_size(), p.cache_owner) for p in self.parts]
        return TrainLoader(self.labelled, pixels, self._sampler(needs), trainer.strategy.root_device, needs.bodies)

    def image_batches(self, paths: Sequence[str]) -> ImageLoader:
        """Each image once, in order and without labels."""
        trainer = self._trainer()
        return ImageLoader(paths, self._input_size(), self.eval_batch_size, trainer.global_rank, trainer.world_size)

    def val_dataloader(self) -> list[ImageLoader]:
        if not self.fitting.protocols and self._trainer().state.fn == "validate":
            raise ValueError(f"val_fraction {self.val_fraction} holds back too few people to validate on.")
        return [self.image_batches(paths_in(self.fitting.protocols))] if self.fitting.protocols else []

    def test_dataloader(self) -> list[ImageLoader]:
        return [self.image_batches(paths_in(self.test_protocols()))]

    def predict_dataloader(self) -> list[ImageLoader]:
        return self.test_dataloader()

    def _sampler(self, needs: Needs) -> Sampler:
        trainer, size = self._trainer(), (self.people_per_batch, self.images_per_person)
        options: dict[str, Any] = {"seed": run_seed(), "rank": trainer.global_rank, "world_size": trainer.world_size}
        if needs.across_viewpoints and needs.bodies is not None:
            options["viewpoints"] = Body.unpacked(needs.bodies).viewpoint.tolist()
        if [part.kind for part in self.parts] == ["labelled"]:
            return IdentitySampler(self.fitting.train, *size, **options)
        return MixedSampler([Part(p.fitting.train, p.kind, p.share) for p in self.parts], *size, **options)

    def _trainer(self) -> Trainer:
        if self.trainer is None:
            raise RuntimeError("The loaders take their image size from the model: pass this DataModule to a Trainer.")
        return self.trainer

    def _input_size(self) -> Size:
        return cast(Size, self._trainer().lightning_module.get_submodule("model").input_size)


def run_seed() -> int:
    """The seed given to `seed_everything`, which all processes share."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def _counted(side: str, samples: Collection[Sample]) -> str:
    people = {sample.person for sample in samples} - {""}
    cameras = {sample.camera for sample in samples if sample.camera and os.sep not in sample.camera}  # not stand-ins
    seen_by = f" from {len(cameras)} cameras" if cameras else ""
    return f"{len(samples)} {side} images{f' of {len(people)} people' if people else ''}{seen_by}"


def _without(split: Split, paths: set[str]) -> Split:
    def kept(samples: Sequence[Sample]) -> list[Sample]:
        return [sample for sample in samples if sample.path not in paths]

    protocols = [replace(p, query=kept(p.query), gallery=kept(p.gallery)) for p in split.protocols]
    return Split(kept(split.train), protocols)
