"""An evaluation as a page."""

from typing import Any

from reid_zoo.evaluation.protocols import MEASURES
from reid_zoo.files import StrPath
from reid_zoo.models.pose.drawing import draw_body
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.reports import charts
from reid_zoo.reports.heat import CAPTION, with_heat
from reid_zoo.reports.page import Tile, write_page
from reid_zoo.reports.review import Review
from reid_zoo.zoo.evaluation import Evaluation

WORST_QUERIES = 10


def write_report(
    file: StrPath, name: str, evaluation: Evaluation, *, heat_maps: bool = False, overwrite: bool = False
) -> None:
    assert evaluation.first is not None
    review = Review(*evaluation.first)
    worst = review.worst(WORST_QUERIES)
    write_page(
        file,
        "report.html",
        overwrite=overwrite,
        title=f"{name} on {evaluation.data.name}",
        report=evaluation.report(),
        measures=MEASURES,
        cmc=charts.cmc_curves(evaluation.trials),
        distances=charts.distance_histogram(*review.distances(), review.model.threshold),
        worst=with_heat(review.model, worst) if heat_maps else worst,
        heat_caption=CAPTION * heat_maps,
        **_shapes(review.model, [str(row.query.picture) for row in worst]),
    )


def _shapes(model: ReIDModel, paths: list[str]) -> dict[str, Any]:
    if (evidence := model.shape_evidence(paths)) is None:
        return {"skeletons": []}
    bodies, weights = evidence
    skeletons = [Tile(draw_body(path, bodies.rows([n])), f"{weights[n].mean():.0%}") for n, path in enumerate(paths)]
    return {"skeletons": skeletons, "weights": charts.weight_histogram(weights)}
