"""`fit`, `validate`, `test` and `predict`: LightningCLI with the zoo's defaults."""

import logging
import os
import signal
import sys
import warnings
from argparse import ArgumentError
from pathlib import Path
from typing import Any

import torch
import yaml
from jsonargparse.typing import PositiveInt
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, RichProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.trainer import Trainer
from lightning.pytorch.utilities import rank_zero_info
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from reid_zoo.cli.comparing import PrintGain
from reid_zoo.cli.options import explained, with_names_resolved
from reid_zoo.cli.pairs import SavePairs
from reid_zoo.cli.resuming import KeepHistory, requeued_checkpoint, slurm_folder
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.runtime.hardware import keep_freed_memory, training_precision
from reid_zoo.training.callbacks import PushModel, SaveModel, SavePredictions, SayHowToResume
from reid_zoo.training.module import ZooModule
from reid_zoo.zoo.catalogue import NAME, list_models

TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "max_epochs": 60,
    "devices": 1,  # more would share out each epoch's steps, which changes the result
    "benchmark": True,  # every batch has one size, so cuDNN can choose its kernels once
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 10,
}
# Lightning's warnings about things that are as they should be here.
IGNORED_WARNINGS = (
    "LeafSpec",
    "in eval mode at the start of training",
    "your dataloader is not resumable",
    "The dirpath has changed",
    "smaller than the logging interval",
    "Total length of `list`",
    "not supported by the model summary",
)
# Unless they name a model of the zoo, these are paths of the user's machine, which a checkpoint must not reveal.
PATH_OPTIONS = ("root", "start_from", "teacher", "model", "pose", "keypoints", "features")
RECIPE_TRAINER_OPTIONS = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "accumulate_grad_batches",
    "gradient_clip_val",
)


class TrainingCLI(LightningCLI):
    model: ZooModule

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--method", type=str | None, help="The model is named <method>-<data>.")
        parser.add_argument("--revision", type=PositiveInt, default=1, help="From 2, the name ends in -v<revision>.")
        parser.add_argument("--imports", type=list[str], default=[], help="Python files of yours to run first.")
        parser.add_argument("--wandb", type=bool, nargs="?", const=True, default=False, help="Log to Weights & Biases.")
        parser.add_argument("--wandb_pictures", type=int, default=0, help="Also log so many rank lists of real crops.")
        parser.add_argument("--push", type=str | None, help="After fit, upload to this private org/name on the Hub.")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self._get(self.config_init, "trainer")
        rank_zero_info(self.datamodule.summary())  # this also tells what the data is called
        name = f"{self._get(self.config, 'method') or self.model.model.architecture}-{self.datamodule.name}"
        if (revision := self._get(self.config, "revision")) > 1:
            name += f"-v{revision}"
        if not NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a model: --method takes letters, digits, '-', '_' and '.'.")
        if given.precision is None and self.subcommand == "fit" and self.model.automatic_optimization:
            kwargs["precision"] = training_precision(str(given.accelerator))
        logger = CSVLogger(given.default_root_dir, name, flush_logs_every_n_steps=10)
        # Lightning resumes whatever requeued job it finds in the root folder, so each gets a root of its own.
        if job := slurm_folder(Path(given.default_root_dir, name), self._dump()):
            kwargs["default_root_dir"] = job
            if saved := requeued_checkpoint(job):
                self.config_init[str(self.subcommand)].ckpt_path = str(saved)
        if given.logger in (None, True):
            kwargs["logger"] = logger
        elif given.logger is False:
            kwargs["default_root_dir"] = (CSVLogger(job, "") if job else logger).log_dir  # still a folder for each run
        chosen = given.callbacks or []
        chosen = chosen if isinstance(chosen, list) else [chosen]
        saver = SaveModel(name, self._recipe())
        callbacks = [*chosen, saver, *self._callbacks(given, chosen, saver)]
        if self._get(self.config, "wandb"):
            from reid_zoo.cli.wandb import LogResults, wandb_logger

            resumed = self._get(self.config_init, "ckpt_path") if self.subcommand == "fit" else None
            remote = wandb_logger(name, given.default_root_dir, saver.recipe, resumed)
            local = kwargs.get("logger", given.logger)
            kwargs["logger"] = [*(local if isinstance(local, list) else [local or logger]), remote]
            callbacks.append(LogResults(remote, saver, self._get(self.config, "wandb_pictures")))
        return super().instantiate_trainer(**kwargs, callbacks=callbacks)

    def _callbacks(self, given: Any, chosen: list[Callback], saver: SaveModel) -> list[Callback]:
        def wanted(switch: bool | None, kind: type) -> bool:
            return switch is not False and not any(isinstance(callback, kind) for callback in chosen)

        callbacks: list[Callback] = [SavePairs(saver), SavePredictions(), SayHowToResume(), KeepHistory()]
        if self.model.start_from is not None and self.model.automatic_optimization:
            callbacks.append(PrintGain(saver))
        if repository := self._get(self.config, "push"):
            callbacks.append(PushModel(saver, repository))
        if wanted(given.enable_checkpointing, ModelCheckpoint):
            callbacks.append(
                ModelCheckpoint(filename="last", enable_version_counter=False, save_on_train_epoch_end=True)
            )
        if wanted(given.enable_progress_bar, ProgressBar):
            callbacks.append(RichProgressBar(console_kwargs={"stderr": True}))
        return callbacks

    def _dump(self) -> str:
        return str(self._parser(self.subcommand).dump(self.config[str(self.subcommand)]))

    def _recipe(self) -> dict[str, Any]:
        """The options that decide the weights."""
        config = yaml.safe_load(self._dump())
        names = list_models()
        recipe = {part: _without_paths(config[part].get("init_args", {}), names) for part in ("model", "data")}
        return recipe | {"trainer": {key: config["trainer"].get(key) for key in RECIPE_TRAINER_OPTIONS}}


def run(arguments: list[str], imported: list[Path]) -> None:
    # Lightning reads sys.argv, and starts DDP's other processes with it.
    sys.argv[1:] = with_names_resolved(arguments, imported)
    keep_freed_memory()
    warnings.filterwarnings("ignore", f".*({'|'.join(IGNORED_WARNINGS)})")
    os.environ.setdefault("JSONARGPARSE_DEPRECATION_WARNINGS", "off")
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_no_advert)
    try:
        TrainingCLI(
            ZooModule,
            ReIDDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_kwargs={"prog": "reid-zoo", "exit_on_error": False},
        )
    except (ArgumentError, MisconfigurationException, ValueError) as error:
        raise ValueError(explained(error)) from error
    except SIGTERMException:  # which would exit as if all had gone well
        raise SystemExit(128 + signal.SIGTERM) from None
    except torch.OutOfMemoryError as error:
        raise ValueError(f"Lower --data.people_per_batch or --data.eval_batch_size. {error}") from error


def _without_paths(options: Any, names: list[str]) -> Any:
    if isinstance(options, dict):
        kept = (key for key, v in options.items() if key not in PATH_OPTIONS or isinstance(v, list) or v in names)
        return {key: _without_paths(options[key], names) for key in kept}
    return [_without_paths(item, names) for item in options] if isinstance(options, list) else options


def _is_no_advert(record: logging.LogRecord) -> bool:
    return "Tip: For seamless" not in record.getMessage()
