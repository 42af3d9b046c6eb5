import sys

import numpy as np
import pytest
import torch

import reid_zoo
from reid_zoo.evaluation import distances
from reid_zoo.evaluation.rerank import reranked_blocks


def ranked(query, gallery, **options):
    """Score one query against a gallery listed nearest first, each as (person, camera, outfit)."""
    labels = {
        f"{side}_{kind}": [item[column] for item in items]
        for side, items in (("query", [query]), ("gallery", gallery))
        for column, kind in enumerate(("ids", "cameras", "outfits")[: len(query)])
    }
    return reid_zoo.score(torch.zeros(1, 1), torch.arange(1.0, len(gallery) + 1)[:, None], **labels, **options)


def random_problem(seed, queries=25, gallery=90):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(8, 5))
    labels, points = {}, []
    for side, count in (("query", queries), ("gallery", gallery)):
        ids = rng.integers(0, 8, count)
        points.append(centres[ids] + rng.normal(size=(count, 5)))
        labels |= {f"{side}_ids": ids, f"{side}_cameras": rng.integers(0, 3, count)}
        labels[f"{side}_outfits"] = rng.integers(0, 2, count)
    return *points, labels


def by_definition(matrix, labels, setting):
    results = []
    for q, row in enumerate(matrix):
        order = np.argsort(row)
        person, camera, outfit = (
            labels[f"gallery_{kind}"][order] == labels[f"query_{kind}"][q] for kind in ("ids", "cameras", "outfits")
        )
        junk = person & (camera | {"general": False, "clothes-changing": outfit, "same-clothes": ~outfit}[setting])
        ranks = np.flatnonzero(person[~junk]) + 1
        if len(ranks):
            step = np.mean([i / r for i, r in enumerate(ranks, 1)])
            results.append((step, len(ranks) / ranks[-1], ranks[0] == 1, ranks[0] <= 5))
    return [*np.mean(results, axis=0), len(results)]


def measures(scores):
    return [scores.mAP, scores.mINP, scores.rank(1), scores.rank(5), scores.valid_queries]


@pytest.mark.parametrize(("setting", "ap"), [("general", 5 / 6), ("clothes-changing", 0.5), ("same-clothes", 1.0)])
def test_settings(setting, ap):
    gallery = [(1, 1, "B"), (1, 2, "A"), (2, 2, "X"), (1, 2, "B")]
    assert ranked((1, 1, "A"), gallery, setting=setting).mAP == pytest.approx(ap)


def test_a_stranger_with_the_same_outfit_number_stays_a_negative():
    scores = ranked((1, 1, 0), [(2, 2, 0), (1, 2, 1)], setting="clothes-changing")
    assert (scores.rank(1), scores.mAP) == (0, 0.5)


@pytest.mark.parametrize(("ap", "value"), [("step", 0.8304), ("trapezoid", 0.8110)])
def test_both_definitions_of_ap(ap, value):
    scores = ranked((1,), [(1,), (1,), (2,), (1,), (2,), (2,), (1,)], ap=ap)
    assert scores.mAP == pytest.approx(value, abs=5e-5)
    assert scores.mINP == pytest.approx(4 / 7)
    assert ap in repr(scores)


def test_junk_is_ignored_and_distractors_count():
    scores = ranked((7, 1), [(-1, 2), (0, 2), (7, 2)])
    assert (scores.rank(1), scores.mAP) == (0, 0.5)


def test_a_query_without_a_match_is_left_out_and_counted():
    scores = reid_zoo.score(np.eye(5)[:2], np.eye(5), query_ids=["a", "z"], gallery_ids=list("abcde"))
    assert (scores.mAP, scores.valid_queries, scores.queries, scores.rank(20)) == (1, 1, 2, 1)


@pytest.mark.parametrize(
    ("gallery", "setting", "rule"),
    [
        ((2, 2, "A"), "general", "none of the queries' ids"),
        ((1, 1, "B"), "clothes-changing", "same-camera rule"),
        ((1, 2, "A"), "clothes-changing", "clothes-changing rule"),
        ((1, 2, "B"), "same-clothes", "same-clothes rule"),
    ],
)
def test_no_match_names_the_rule(gallery, setting, rule):
    with pytest.raises(ValueError, match=rule):
        ranked((1, 1, "A"), [gallery], setting=setting)


@pytest.mark.parametrize("ids", [[1, 2], [2, 1]])
def test_a_tie_never_helps(ids):
    assert reid_zoo.score(np.ones((1, 3)), np.ones((2, 3)), query_ids=[1], gallery_ids=ids).mAP == 0.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("setting", ["general", "clothes-changing", "same-clothes"])
def test_blocks_equal_the_definition(seed, setting, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(distances, "MIN_BLOCK_ROWS", 7)
    queries, gallery, labels = random_problem(seed)
    expected = by_definition(np.linalg.norm(queries[:, None] - gallery, axis=2), labels, setting)
    assert measures(reid_zoo.score(queries, gallery, **labels, setting=setting)) == pytest.approx(expected)
    assert reid_zoo.score(queries, gallery, **labels, setting=setting, ap="trapezoid").mAP <= expected[0]


def test_a_distance_of_ones_own_may_be_negative():
    queries, gallery, labels = random_problem(0)
    scores = reid_zoo.score(queries, gallery, **labels, distance=lambda q, g: -q @ g.T)
    assert measures(scores) == pytest.approx(by_definition(-queries @ gallery.T, labels, "general"))


def test_embeddings_far_from_the_origin_or_in_half_precision():
    queries, gallery, labels = random_problem(1)
    expected = reid_zoo.score(queries, gallery, **labels).mAP
    for change in (lambda x: torch.tensor(x + 3000).float(), lambda x: torch.tensor(x * 300).half()):
        with torch.autocast("cpu"):
            assert reid_zoo.score(change(queries), change(gallery), **labels).mAP == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"setting": "cc"}, "setting must be"),
        ({"ap": "area"}, "ap must be"),
        ({"query_ids": [1]}, "one label for each of 25"),
        ({"query_ids": ["1"] * 25}, "mix strings and numbers"),
        ({"query_cameras": [np.nan] * 25}, "missing labels"),
        ({"query_cameras": None}, "Give both"),
        ({"query_outfits": None, "gallery_outfits": None, "setting": "same-clothes"}, "needs query_outfits"),
        ({"queries": np.full((25, 5), np.nan)}, "NaN"),
        ({"queries": np.ones((25, 4))}, r"\(25, 4\) and \(90, 5\)"),
        ({"distance": lambda q, g: torch.cdist(g, q)}, "queries x gallery"),
        ({"distance": lambda q, g: -q @ g.T, "rerank": True}, "never negative"),
    ],
)
def test_bad_input(change, message):
    queries, gallery, labels = random_problem(0)
    with pytest.raises(ValueError, match=message):
        reid_zoo.score(**{"queries": queries, "gallery": gallery, **labels, **change})


def dense_rerank(queries, gallery):
    items = np.concatenate([queries, gallery])
    d = np.square(items[:, None] - items).sum(2)
    d /= d.max(1, keepdims=True)
    order = np.argsort(d)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    v = np.zeros_like(d)
    for i in range(len(items)):
        core = reciprocal(i, 20)
        members = list(core.union(*(r for j in core if 3 * len((r := reciprocal(j, 10)) & core) > 2 * len(r))))
        v[i, members] = np.exp(-d[i, members]) / np.exp(-d[i, members]).sum()
    v = v[order[:, :6]].mean(1)
    t = np.minimum(v[: len(queries), None], v[len(queries) :]).sum(2)
    return 0.7 * (1 - t / (2 - t)) + 0.3 * d[: len(queries), len(queries) :]


@pytest.mark.parametrize("distance", [None, torch.cdist])
@pytest.mark.parametrize("sizes", [(25, 90), (2, 3)])
def test_reranking_equals_the_definition(sizes, distance, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ELEMENTS", 1)
    queries, gallery, _ = random_problem(2, *sizes)
    rows = torch.cat(list(reranked_blocks(torch.tensor(queries), torch.tensor(gallery), distance)))
    np.testing.assert_allclose(rows, dense_rerank(queries, gallery), atol=1e-6)


def test_reranking_equal_embeddings_is_finite():
    scores = reid_zoo.score(np.ones((3, 2)), np.ones((40, 2)), query_ids=[0] * 3, gallery_ids=range(40), rerank=True)
    assert 0 < scores.mAP <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_msmt17_size_needs_no_full_matrix(python):
    program = """if True:
        import re, torch, reid_zoo
        def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        torch.manual_seed(0)
        centres, q, g = torch.randn(3060, 8), torch.arange(11659) % 3060, torch.arange(82161) % 3060
        queries, gallery = (centres[ids] + 0.1 * torch.randn(len(ids), 8) for ids in (q, g))
        before = peak()
        print(reid_zoo.score(queries, gallery, query_ids=q, gallery_ids=g).mAP)
        queries, q, gallery, g = queries[:3000], q[:3000], gallery[:25000], g[:25000]  # all pairs would take 3 GB
        print(reid_zoo.score(queries, gallery, query_ids=q, gallery_ids=g, rerank=True).mAP)
        print(peak() - before)
    """
    plain, reranked, growth = map(float, python("-c", program).split())
    assert min(plain, reranked) > 0.9
    assert growth < 11659 * 82161 * 4 / 4
