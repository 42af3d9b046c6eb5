"""Adding to the zoo from outside the package."""

from typing import Any

from torch import nn

from reid_zoo.networks.architectures import ARCHITECTURES
from reid_zoo.networks.backbone import OWN_BACKBONES
from reid_zoo.networks.base import ZooModel


def register[Class: type](added: Class) -> Class:
    """Make a class of yours known by name, to recipes, commands and checkpoints. Use it as a decorator.

    A `ReIDModel` goes by its `architecture`, and a `Benchmark` by its `name`. Any other torch module is a backbone,
    which goes by its `name` too.
    """
    table: dict[str, Any]
    if isinstance(added, type) and issubclass(added, nn.Module):
        table, attribute = (ARCHITECTURES, "architecture") if issubclass(added, ZooModel) else (OWN_BACKBONES, "name")
    else:
        from reid_zoo.data.benchmarks import BENCHMARKS, ReIDDataModule  # imports Lightning

        if not (isinstance(added, type) and issubclass(added, ReIDDataModule)):
            raise TypeError(f"register takes the class of a model, a backbone or a benchmark; got {added!r}.")
        table, attribute = BENCHMARKS, "name"
    if not isinstance(name := vars(added).get(attribute), str):
        raise ValueError(f'{added.__name__} needs a class attribute such as {attribute} = "mine" to be registered.')
    if name in table and _path(table[name]) != _path(added):  # a notebook may define the same class again
        raise ValueError(f"The {attribute} {name!r} is taken by {_path(table[name])}. Choose another.")
    table[name] = added
    return added


def _path(entry: str | type) -> str:
    return entry if isinstance(entry, str) else f"{entry.__module__}:{entry.__qualname__}"
