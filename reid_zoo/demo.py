"""`make demo`: search rendered people with the default model, and draw what it finds."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.images import read_image
from reid_zoo.data.rendering import HEIGHT, WIDTH
from reid_zoo.data.samples import Sample
from reid_zoo.files import atomic

PICTURE = "demo.png"
SHOWN_QUERIES, SHOWN_RANKS = 4, 8
BORDER, GAP, CAPTION = 3, 6, 22
SAME, OTHER = "#1a9850", "#d73027"


def main() -> None:
    # The default model has never seen anybody change clothes, so each person keeps their first outfit.
    protocol = Synthetic().test_protocols()[0]
    queries = [sample for sample in protocol.query if sample.outfit == "0" and sample.camera == "0"]
    gallery = [sample for sample in protocol.gallery if sample.outfit == "0" and sample.camera != "0"]

    model = reid_zoo.load()
    wanted, known = (model.embed([s.path for s in samples], progress=True) for samples in (queries, gallery))
    nearest = model.distance(wanted, known).topk(SHOWN_RANKS, largest=False).indices
    rows = [[query, *(gallery[n] for n in found)] for query, found in zip(queries, nearest, strict=True)]
    scores = reid_zoo.score(
        wanted, known, query_ids=[s.person for s in queries], gallery_ids=[s.person for s in gallery]
    )

    print(
        f"{model.record.name} looks for {len(queries)} rendered people among {len(gallery)} crops of other cameras.\n"
    )
    for query, *found in rows[:SHOWN_QUERIES]:
        marks = (f"{sample.person}{'*' if sample.person == query.person else ' '}" for sample in found)
        print(f"  person {query.person} -> {' '.join(marks)}")
    print(f"\n* is the right person. Over all queries: rank-1 {scores.rank(1):.0%}, mAP {scores.mAP:.0%}.")
    with atomic(PICTURE, overwrite=True) as draft:
        _sheet(rows[:SHOWN_QUERIES]).save(draft)
    print(f"The ranked crops are in {PICTURE}.")


def _sheet(rows: Sequence[Sequence[Sample]]) -> Image.Image:
    across, down = WIDTH + 2 * BORDER + GAP, HEIGHT + 2 * BORDER + GAP
    lefts = [GAP + column * across + (3 * GAP if column else 0) for column in range(SHOWN_RANKS + 1)]
    sheet = Image.new("RGB", (lefts[-1] + across, CAPTION + len(rows) * down), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((lefts[0], GAP), "Query", "black")
    draw.text((lefts[1], GAP), "Nearest first. Green: the same person. Red: somebody else.", "black")
    for row, (query, *found) in enumerate(rows):
        colours = ["black", *(SAME if sample.person == query.person else OTHER for sample in found)]
        for left, sample, colour in zip(lefts, (query, *found), colours, strict=True):
            sheet.paste(ImageOps.expand(read_image(sample.path), BORDER, colour), (left, CAPTION + row * down))
    return sheet


if __name__ == "__main__":
    main()
