"""What a fine-tuning has gained."""

import sys
from typing import cast

from lightning.pytorch import Callback, LightningModule, Trainer

from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.samples import paths_in, people_in, samples_in
from reid_zoo.evaluation.protocols import run_protocols, summarise
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.callbacks import SaveModel
from reid_zoo.training.module import ZooModule
from reid_zoo.zoo.loading import load_reid


class PrintGain(Callback):
    """Scores `start_from` and the model that `saver` has written. That comes last, so it can change nothing."""

    def __init__(self, saver: SaveModel) -> None:
        self.saver = saver

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(ZooModule, pl_module)
        if trainer.is_global_zero and self.saver.folder.is_dir() and isinstance(module.model, ReIDModel):
            try:
                print(self._scores(module))
            except (OSError, ValueError) as error:
                print(f"The model is saved, but has no score before and after. {error}", file=sys.stderr)

    def _scores(self, module: ZooModule) -> str:
        data = module.data
        # A benchmark's test people are kept for the one final test.
        tested = isinstance(data, OwnData) and bool(data.current.protocols)
        protocols = data.current.protocols if tested else data.fitting.protocols
        if not protocols:
            raise ValueError("That takes people who are not trained on: see --data.test_fraction and val_fraction.")
        protocols = [protocol for protocol in protocols if protocol.name == protocols[0].name]
        lines = [f"On {len(people_in(samples_in(protocols)))} {'test' if tested else 'validation'} people:"]
        for when, source in (("before", str(module.start_from)), ("after", self.saver.folder)):
            model = load_reid(source, device=module.device)
            if data.shows_trained_people(protocols, model.record.trained_on):
                raise ValueError(f"{model.title} was trained on some of the people who would be scored.")
            embeddings = model.embed(paths_in(protocols), progress=True)
            (scores,) = summarise(
                run_protocols(protocols, embeddings, pool=model.pool, distance=model.own_distance)
            ).values()
            lines.append(f"  {when:6}  mAP {scores['mAP']:.1%}, rank-1 {scores['rank1']:.1%}  ({model.title})")
        return "\n".join(lines)
