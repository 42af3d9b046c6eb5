"""What `evaluate` can score: a model, a metric to solve for each split, or a recipe to train on each."""

import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from reid_zoo.cli.imports import import_file
from reid_zoo.cli.options import CONFIG, explained, named_files
from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.files import packaged
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.networks.architectures import architecture
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.hardware import choose_device
from reid_zoo.storage.checkpoint import read_config
from reid_zoo.zoo import catalogue
from reid_zoo.zoo.loading import load_reid
from reid_zoo.zoo.recipe import module_of

YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class Training:
    """A recipe that takes gradient steps, with the options of `fit` that change it."""

    recipe: Path
    options: list[str]
    device: str | None
    precision: str

    def models(self, name: str, data: ReIDDataModule) -> list[ReIDModel]:
        """One for each split of `data`, which the command line calls `name`. Their runs are kept."""
        folders = (Path("runs", f"{self.recipe.stem}-{data.name}-splits", f"version_{n}") for n in count())
        (runs := next(folder for folder in folders if not folder.exists())).mkdir(parents=True)
        shared = ["--config", self.recipe, "--ckpt_path=null", "--data", name, *self.options]
        shared += [f"--data.root={'null' if data.root is None else data.root}"]
        shared += [f"--data.skip_unreadable={str(data.skip_unreadable).lower()}"]
        shared += [f"--data.test_fraction={data.test_fraction}"] if isinstance(data, OwnData) else []
        models = []
        for split in range(len(data.splits)):
            folder = runs / f"split_{split}"
            print(f"Training {self.recipe.name} on split {split} of {data.name}, in {folder}", file=sys.stderr)
            command = [*shared, f"--data.split={split}", f"--trainer.default_root_dir={folder}"]
            # In a process of its own, since Lightning can launch DDP only once in each.
            done = subprocess.run([sys.executable, "-m", "reid_zoo", "fit", *map(str, command)], stdout=subprocess.PIPE)
            if done.returncode or not (saved := list(folder.glob("*/*/model"))):
                raise ValueError(f"The run in {folder} has left no model, so there is no score.")
            models.append(load_reid(saved[0], device=self.device, precision=self.precision))
        return models


Scorable = ReIDModel | MetricModule | Training


def scorable_for(name: str, options: list[str], device: str | None, precision: str) -> Scorable:
    """A name stands for its weights, unless it comes with `options` for its recipe or is solved for each split."""
    is_file = name.endswith(YAML)
    weights = None if is_file else catalogue.checkpoints().get(name)
    if is_file:
        recipe = Path(name).expanduser()
        recipe = recipe if recipe.is_file() else catalogue.recipe_file(name.removeprefix("configs/").rpartition(".")[0])
    elif name in catalogue.recipes() and (options or _has_no_weights_for_all_splits(name, weights)):
        recipe = catalogue.recipe_file(name)
    elif options:
        raise ValueError(f"{options[0].partition('=')[0]} changes a recipe, and {name} is none. Give a .yaml file.")
    else:
        return load_reid(name, device=device, precision=precision)
    for file in named_files(CONFIG[0], str(recipe)):
        import_file(file.absolute())
    for_model = [option for option in options if option.startswith("--model.")]
    try:
        module = module_of(recipe, for_model)
    except ValueError as error:
        raise ValueError(f"{name}: {explained(error)}") from error
    if not module.has_weights and not isinstance(module, MetricModule):
        if not is_file and not options:
            return load_reid(name)  # which says how to train it
        if weights is not None:
            raise ValueError(f"Options cannot change the weights of {name}. To train it anew, give {name}.yaml.")
        return Training(recipe, options, device, precision)
    if others := [option for option in options if option not in for_model]:
        raise ValueError(f"{name} needs no training, so it takes only --model. options; got {others[0]}.")
    module.model.to(choose_device(device)).set_precision(precision)
    if not isinstance(module, MetricModule):
        described: ReIDModel = module.model.eval()
        described.record.name = name
        return described
    print(f"{name} is solved anew on the training people of each split.", file=sys.stderr)
    module.model.features.precision = module.model.precision
    return module


def _has_no_weights_for_all_splits(name: str, weights: Path | None) -> bool:
    if weights is None:
        return name not in catalogue.READY_MADE
    shipped = weights == packaged("checkpoints") / name
    return shipped and bool(architecture(read_config(weights)["architecture"]).solved_per_split)
