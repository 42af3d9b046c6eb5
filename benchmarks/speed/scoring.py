"""`score` beside the bare matrix product, and re-ranking beside torchreid's, on 512 numbers an image.

The embeddings are generated: noise around a centre for each person, at Market-1501's and MSMT17's counts. Each
re-ranking has a process of its own, so that its peak memory is known. torchreid's takes about 10 GB.

python -m benchmarks.speed.scoring [DEVICE]
"""

import sys
from functools import partial

import torch
import torch.nn.functional as F

import reid_zoo
from benchmarks.speed.timing import best_of, process, row, seconds

SIZES = {"Market-1501": (3_368, 15_913, 750), "MSMT17": (11_659, 82_161, 3_060)}  # queries, gallery, people
NOISE = 2.2


def generated(size, device):
    torch.manual_seed(0)
    *counts, people = SIZES[size]
    centres, embeddings, labels = torch.randn(people, 512), [], {}
    for side, count in zip(("query", "gallery"), counts, strict=True):
        ids = torch.randint(people, (count,))
        embeddings.append(F.normalize(torch.randn(count, 512).mul_(NOISE).add_(centres[ids])).to(device))
        labels |= {f"{side}_ids": ids, f"{side}_cameras": torch.randint(6, (count,))}
    return *embeddings, labels


def product(queries, gallery):
    return (queries @ gallery.T)[-1, -1].item()  # waits for a GPU


def reranked_by_torchreid(queries, gallery):
    from torchreid.reid.utils import re_ranking

    sides = (queries, gallery), (queries, queries), (gallery, gallery)
    return torch.from_numpy(re_ranking(*(torch.cdist(*pair).cpu().numpy() for pair in sides)))


def once(work, size, device):
    """Prints the seconds and the mAP. torchreid's time leaves out the scoring that follows it."""
    queries, gallery, labels = generated(size, device)
    found = []
    if work == "torchreid":
        import torchreid  # noqa: F401  # before the clock starts

        taken = seconds(lambda: found.append(reranked_by_torchreid(queries, gallery)))
        rows, columns = (torch.arange(len(side)).float()[:, None] for side in (queries, gallery))
        scores = reid_zoo.score(rows, columns, **labels, distance=lambda block, _: found[0][block[:, 0].long()])
    else:
        taken = seconds(lambda: found.append(reid_zoo.score(queries, gallery, **labels, rerank=work == "rerank")))
        (scores,) = found
    print(f"{taken:.2f} {100 * scores.mAP:.2f}")


def main(device="cpu"):
    queries, gallery, labels = generated("Market-1501", device)
    own, bare = best_of(5, partial(reid_zoo.score, queries, gallery, **labels), partial(product, queries, gallery))
    row("score, Market-1501", f"{own:.3f} s", f"matrix product {bare:.3f} s", f"ratio {own / bare:.2f}")
    for work, size in (
        ("rerank", "Market-1501"),
        ("torchreid", "Market-1501"),
        ("score", "MSMT17"),
        ("rerank", "MSMT17"),
    ):
        _, memory, printed = process("-m", __spec__.name, work, size, device)
        taken, precision = printed.split()
        row(f"{work}, {size}", f"{taken} s", f"{memory:.2f} GB", f"{precision} mAP")


if __name__ == "__main__":
    (once if len(sys.argv) == 4 else main)(*sys.argv[1:])
