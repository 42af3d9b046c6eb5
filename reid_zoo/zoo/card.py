"""The model card: a checkpoint's README.md, with the header that the Hugging Face Hub reads."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from reid_zoo.models.base import ReIDModel


def model_card(model: ReIDModel) -> str:
    templates = Environment(
        loader=PackageLoader("reid_zoo.zoo", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    parameters = sum(weight.numel() for weight in model.parameters())
    return templates.get_template("card.md.jinja").render(model=model, record=model.record, parameters=parameters)
