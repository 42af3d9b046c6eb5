"""The linear map from a text's features to a direction among a model's embeddings.

SigLIP confuses the colours of top and trousers. So each attribute first gets a direction of its own, from the region
that shows it, and the map learns to add up the directions that a description names. Other words keep SigLIP's meaning.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F

from reid_zoo.models.text.prompts import ANYBODY, COLOURS, GARMENTS, PEOPLE, THINGS, Prompt, prompts, worn
from reid_zoo.networks.siglip import REGIONS

CROP_RIDGE = 1e-3  # for each crop
TEXT_RIDGE = 3e-6  # for each prompt
TEMPERATURE = 0.04  # of the choice between colours
GARMENT_WEIGHT = 0.2  # beside a colour's, as the kind of a garment is seen less surely
BIAS_INPUT = 0.3

TextEncoder = Callable[[Sequence[str]], torch.Tensor]


def fit_text_map(embeddings: torch.Tensor, features: torch.Tensor, encode: TextEncoder, count: int) -> torch.Tensor:
    """(W + 1, D), from crops' embeddings (N, D), their features from `RegionEncoder` (N, 3, W) and `count` prompts."""
    embeddings, features = embeddings - embeddings.mean(dim=0), features - features.mean(dim=0)
    regression = _ridge(embeddings, CROP_RIDGE)
    plain = (regression @ features[:, 0]).T  # it takes SigLIP at its word
    directions = _other_directions(plain, encode)
    for number, region in enumerate(REGIONS, 1):
        directions |= _region_directions(region, features[:, number], regression, encode)

    examples = prompts(count)
    texts = encode([prompt.text for prompt in examples])
    centre, texts = texts.mean(dim=0), texts - texts.mean(dim=0)
    wanted = torch.stack([_sum_of(prompt, directions, embeddings.shape[1]) for prompt in examples])
    plain = plain * wanted.norm() / (texts @ plain).norm()
    correction = _ridge(F.pad(texts, (0, 1), value=BIAS_INPUT), TEXT_RIDGE) @ (wanted - texts @ plain)
    weight = plain + correction[:-1]
    return torch.cat([weight, BIAS_INPUT * correction[-1:] - centre @ weight])


def _region_directions(
    region: str, features: torch.Tensor, regression: torch.Tensor, encode: TextEncoder
) -> dict[str, torch.Tensor]:
    garments = GARMENTS[region]
    texts = encode([f"a person wearing {worn(garment, colour)}" for colour in COLOURS for garment in garments])
    texts = (texts - texts.mean(dim=0)).unflatten(0, (len(COLOURS), len(garments)))
    colours = (features @ texts.mean(dim=1).T / TEMPERATURE).softmax(dim=1)
    by_colour, by_garment = (F.normalize((regression @ s).T) for s in (colours, features @ texts.mean(dim=0).T))
    names = [*(f"{colour} {region}" for colour in COLOURS), *garments]
    return dict(zip(names, [*by_colour, *GARMENT_WEIGHT * by_garment], strict=True))


def _other_directions(plain: torch.Tensor, encode: TextEncoder) -> dict[str, torch.Tensor]:
    people, things = encode(PEOPLE), encode([f"a person with {thing}" for thing in THINGS])
    anybody = torch.cat([people, things, encode(ANYBODY)]).mean(dim=0)
    return dict(zip((*PEOPLE, *THINGS), F.normalize((torch.cat([people, things]) - anybody) @ plain), strict=True))


def _sum_of(prompt: Prompt, directions: dict[str, torch.Tensor], dimensions: int) -> torch.Tensor:
    colours = (f"{colour} {region}" for region, colour in prompt.colours.items())
    named = (directions[name] for name in (*colours, *prompt.garments.values(), *prompt.others))
    return F.normalize(sum(named, torch.zeros(dimensions)), dim=0)


def _ridge(inputs: torch.Tensor, strength: float) -> torch.Tensor:
    """What takes any targets (N, K) to the weights of their ridge regression on `inputs` (N, D)."""
    return torch.linalg.solve(inputs.T @ inputs + strength * len(inputs) * torch.eye(inputs.shape[1]), inputs.T)
