"""The attributes that a text map learns, and descriptions that combine them."""

import random
from typing import NamedTuple

COLOURS = ("black", "white", "grey", "red", "pink", "orange", "yellow", "green", "blue", "purple", "brown", "beige")
GARMENTS = {  # by the regions of `siglip.REGIONS`, with a place for the colour
    "top": ("a {} top", "a {} shirt", "a {} t-shirt", "a {} jacket", "a {} coat", "a {} sweater", "a {} hoodie"),
    "legs": ("{} trousers", "{} pants", "{} shorts", "{} jeans", "a {} skirt", "{} leggings"),
}
PEOPLE = ("a man", "a woman", "a child")
THINGS = (
    *("a backpack", "a handbag", "a shoulder bag", "a shopping bag", "a suitcase", "an umbrella", "a bicycle"),
    *("a hat", "glasses", "a scarf", "long hair", "short hair", "a dress", "a suit", "a striped shirt"),
)
ANYBODY = ("a person", "someone", "a photo of a person")


class Prompt(NamedTuple):
    """A description, and what it states."""

    text: str
    colours: dict[str, str]  # by region
    garments: dict[str, str]  # likewise
    others: list[str]  # of PEOPLE and THINGS


def prompts(count: int) -> list[Prompt]:
    rng = random.Random(0)
    return [_prompt(rng) for _ in range(count)]


def worn(garment: str, colour: str) -> str:
    return " ".join(garment.format(colour).split()).replace("a orange", "an orange")


def _prompt(rng: random.Random) -> Prompt:
    garments = {region: rng.choice(own) for region, own in GARMENTS.items() if rng.random() < 0.55}
    colours = {region: rng.choice(COLOURS) for region in garments if rng.random() < 0.9}
    things = rng.sample(THINGS, rng.random() < (0.25 if garments else 0.8))
    who = rng.choice(PEOPLE if rng.random() < 0.2 else ANYBODY)
    clothes = " and ".join(worn(garment, colours.get(region, "")) for region, garment in garments.items())
    words = [who, *[rng.choice(("wearing", "in")), clothes] * bool(clothes), *(f"with {thing}" for thing in things)]
    if who in ANYBODY and clothes and rng.random() < 0.25:
        words = words[2:]  # as in "a red jacket"
    return Prompt(" ".join(words), colours, garments, [*things, *[who] * (who in PEOPLE)])
