"""Re-ID scores as a torchmetrics Metric."""

from collections.abc import Sequence
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from reid_zoo.data.samples import Protocol, paths_in
from reid_zoo.evaluation.distances import Distance
from reid_zoo.evaluation.protocols import MEASURES, Pool, mean_frame, run_protocols, summarise


class GatheredEmbeddings(Metric):
    """Collects one embedding for each of `paths` from all processes.

    A row that arrives twice, as loaders pad their shards, counts once, so nothing depends on the number of processes.
    """

    full_state_update = False
    embeddings: list[torch.Tensor]
    rows: list[torch.Tensor]

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__()
        self.paths = paths
        self.add_state("embeddings", [], dist_reduce_fx="cat")
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, embeddings: torch.Tensor, rows: torch.Tensor) -> None:
        """Add embeddings (N, D) of the images at `rows` (N,) of `paths`."""
        self.embeddings.append(embeddings.detach().float())
        self.rows.append(rows)

    def compute(self) -> Any:
        """The embeddings in the order of `paths`."""
        arrived, rows = dim_zero_cat(self.embeddings), dim_zero_cat(self.rows)
        if len(rows.unique()) < len(self.paths):
            raise ValueError(f"Only {len(rows.unique())} of {len(self.paths)} images were embedded; all are needed.")
        return arrived.new_empty(len(self.paths), arrived.shape[1]).index_put_((rows,), arrived)


class ReIDMetric(GatheredEmbeddings):
    """Scores `protocols`, exactly under DDP. `distance` and `pool` are the model's."""

    higher_is_better = True

    def __init__(
        self, protocols: Sequence[Protocol], *, distance: Distance | None = None, pool: Pool = mean_frame
    ) -> None:
        super().__init__(paths_in(protocols))
        self.protocols, self.distance, self.pool = protocols, distance, pool

    def compute(self) -> dict[str, torch.Tensor]:
        """Means over trials: the main protocol's by measure, and with several, each under `<protocol>/<measure>`."""
        embeddings = super().compute()
        summaries = summarise(run_protocols(self.protocols, embeddings, pool=self.pool, distance=self.distance))
        main, *others = summaries
        prefixes = {"": main} | {f"{name}/": name for name in summaries if others}
        return {
            prefix + measure: torch.tensor(float(summaries[name][measure]), device=embeddings.device)
            for prefix, name in prefixes.items()
            for measure in (*MEASURES, "valid_queries")
        }
