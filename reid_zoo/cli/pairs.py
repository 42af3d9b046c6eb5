"""The chart that `fit` leaves of a label-free metric."""

from lightning.pytorch import Callback, LightningModule, Trainer

from reid_zoo.files import atomic
from reid_zoo.training.callbacks import SaveModel


class SavePairs(Callback):
    """Plots the pairs that a label-free metric chose as `pairs.png`."""

    def __init__(self, saver: SaveModel) -> None:
        self.saver = saver

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and (pairs := getattr(pl_module, "pairs", None)) is not None:
            from reid_zoo.reports.charts import chosen_pairs  # Matplotlib is slow to import

            with atomic(self.saver.folder.with_name("pairs.png")) as draft:
                chosen_pairs(pairs).save(draft)
