"""KISSME, XQDA, label-free pairs and the codebook."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats

import reid_zoo
from reid_zoo.data.samples import Sample
from reid_zoo.metric_learning.codebook import Mixture
from reid_zoo.metric_learning.kissme import kissme
from reid_zoo.metric_learning.label_free import distant_pairs, track_scatters
from reid_zoo.metric_learning.linear import Scatters, labelled_scatters, principal_axes
from reid_zoo.metric_learning.xqda import xqda
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.models.metric.network import LearntMetric
from reid_zoo.networks.config import identity_of

RENDERED = ["--data=synthetic", "--data.people=16", "--data.frames=2", "--trainer.accelerator=cpu"]


def mean_outer(vectors, pairs):
    differences = torch.stack([vectors[a] - vectors[b] for a, b in pairs]).double()
    return differences.T @ differences / len(differences)


def scene(dimensions, people=30, frames=3):
    """People differ a little along every axis, and their frames a lot along the first four."""
    samples = [Sample(f"{p}/{c}/{n}", str(p), c, track="1") for p, c, n in product(range(people), "ab", range(frames))]
    identities = torch.randn(people, 8).repeat_interleave(2 * frames, dim=0)
    vectors = torch.cat([8 * torch.randn(len(samples), 4), identities], dim=1)
    return samples, F.pad(vectors, (0, dimensions - 12)).add_(0.02 * torch.randn(len(samples), dimensions)) / 16


@pytest.fixture
def features(model):
    return str(model.save_pretrained("features"))


@pytest.mark.parametrize("seed", range(3))
def test_scatters_equal_listing_the_pairs(seed):
    torch.manual_seed(seed)
    vectors, people, cameras = 5 + torch.randn(30, 4), torch.randint(5, (30,)), torch.randint(3, (30,))
    crossing = [(a, b) for a, b in combinations(range(30), 2) if cameras[a] != cameras[b]]
    expected = [mean_outer(vectors, [p for p in crossing if (people[p[0]] == people[p[1]]) == same]) for same in (1, 0)]
    torch.testing.assert_close(list(labelled_scatters(vectors, people, cameras)), expected, atol=1e-5, rtol=0)


def test_track_scatters_equal_listing_the_pairs():
    frames, tracks = torch.randn(10, 3), torch.tensor([0, 0, 0, 1, 1, 1, 2, 2, 2, 3])
    found = track_scatters(frames, tracks, torch.tensor([[0, 2]]))
    within = [*combinations((0, 1, 2), 2), *combinations((6, 7, 8), 2)]
    expected = [mean_outer(frames, pairs) for pairs in (within, product((0, 1, 2), (6, 7, 8)))]
    torch.testing.assert_close(list(found), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("learner", [kissme, xqda, lambda *given: xqda(*given, svd=True)])
def test_metrics_equal_a_worked_case(learner):
    turn = torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    same, different, metric = (
        turn @ torch.tensor(d).double().diag() @ turn.T for d in ([1, 1, 4], [4, 2, 2], [0.75, 0.5, 0])
    )
    linear_map = learner(Scatters(same, different), 1e-9)
    torch.testing.assert_close(linear_map @ linear_map.T, metric)


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
def test_principal_axes_are_the_singular_vectors(shape):
    vectors = 3 + torch.randn(shape)
    axes, expected = principal_axes(vectors, 4), torch.linalg.svd(vectors - vectors.mean(0)).Vh[:4]
    torch.testing.assert_close((expected @ axes).abs(), torch.eye(4), atol=1e-3, rtol=0)


@pytest.mark.parametrize("how", ["farthest", "sampled"])
def test_negatives_lie_beyond_the_mode_and_cross_cameras(how):
    points, cameras = torch.randn(60, 20), torch.arange(60) % 3
    distances = torch.cdist(points, points)
    pairs = distant_pairs(distances, cameras, 2, how, seed=0)
    assert pairs.mode == pytest.approx(distances.median().item(), abs=0.7)
    assert (pairs.distances > pairs.mode).all()
    assert (cameras[pairs.tracks].diff() != 0).all()
    farthest = (distances * (cameras[:, None] != cameras)).topk(2).values[pairs.tracks[:, 0], 1]
    assert bool((pairs.distances >= farthest).all()) == (how == "farthest")


@pytest.mark.parametrize("covariance", ["shared", "spherical", "diagonal"])
def test_frames_become_their_likeliest_gaussians_mean(covariance):
    frames = 100 * torch.cat([torch.randn(90, 5), 3 + 0.3 * torch.randn(30, 5)])
    codebook = Mixture(4, 3, covariance).fit(frames)
    spreads = codebook.precisions.rsqrt()
    joint = (
        stats.norm.logpdf((frames @ codebook.axes)[:, None], codebook.means, spreads).sum(2)
        + codebook.log_shares.numpy()
    )
    assert torch.equal(codebook(frames), codebook.means[joint.argmax(axis=1)])
    assert codebook.log_shares.exp().sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learner": "xqda-svd", "track_means": True},
        {"learner": "kissme", "components": 12},
        {"learner": "kissme"},
        {"learner": "label-free", "components": 12},
        {"mixture": Mixture(10**6, 12)},
    ],
)
def test_each_learner_sees_past_what_varies_within_a_person(features, options):
    module = MetricModule(features, **options)
    samples, vectors = scene(module.model.frame_size, people=40)
    model = module.solve(vectors if module.transductive else vectors[:180], samples[:180])
    people = [s.person for s in samples[180::6]]
    plain, learnt = (
        reid_zoo.score(x[::6], x[3::6], query_ids=people, gallery_ids=people).rank(1)
        for x in (vectors[180:], model.mapped(vectors[180:]))
    )
    assert plain <= 0.5 < 0.8 <= learnt


def test_camera_offsets_let_the_label_free_metric_cross_cameras(features):
    published, ours = (MetricModule(features, "label-free", 13, camera_offsets=on) for on in (False, True))
    samples, vectors = scene(ours.model.frame_size)
    vectors[:, 20] += torch.tensor([sample.camera == "a" for sample in samples])
    labels = {f"{side}_ids": [s.person for s in samples] for side in ("query", "gallery")}
    labels |= {f"{side}_cameras": [s.camera for s in samples] for side in ("query", "gallery")}
    without, found = (
        reid_zoo.score(*[m.solve(vectors, samples).mapped(vectors)] * 2, **labels) for m in (published, ours)
    )
    assert without.mAP < 0.5 < 0.9 < found.mAP


@pytest.mark.parametrize("learner", ["xqda", "kissme", "label-free"])
def test_degenerate_data_gives_finite_results_or_a_clear_error(features, learner):
    module = MetricModule(features, learner)
    samples, vectors = scene(module.model.frame_size, people=3)
    repeated = vectors[::6].repeat_interleave(6, dim=0)
    for data in (vectors, repeated):
        assert module.solve(data, samples).mapped(vectors).isfinite().all()
    with pytest.raises(ValueError, match=r"same features|farther apart"):
        module.solve(0 * vectors, samples)
    with pytest.raises(ValueError, match=r"no track has two|seen twice"):
        module.solve(vectors[::6], samples[::6])


def test_label_free_kissme_never_reads_who_a_track_shows(cli, picture, features):
    tracks = list(product(range(5), "ab"))
    for (number, (person, _)), frame in product(enumerate(tracks), range(3)):
        picture(Path(f"{number}-{frame}.png"), seed=person, size=(8 + number + 3 * frame, 20))
    for names in ([p for p, _ in tracks], np.random.default_rng(0).permutation(10), [7, 8] * 5):
        rows = [f"{n}-{f}.png,{names[n]},{camera},{n},train" for n, (_, camera) in enumerate(tracks) for f in range(3)]
        Path("labels.csv").write_text("\n".join(["path,person,camera,track,split", *rows]))
        cli(
            "fit",
            "--config=mcm-label-free-ward",
            "--model.features",
            features,
            "--data=table",
            "--data.root=labels.csv",
        )
    runs = list(Path("runs/mcm-label-free-table").iterdir())
    assert (len(runs), len({(run / "model/model.safetensors").read_bytes() for run in runs})) == (3, 1)
    assert (runs[0] / "pairs.png").stat().st_size > 5000


def test_fit_test_and_load_agree_also_under_ddp(cli, python, features):
    options = ["--config=ide-gmm-xqda-ward", "--model.features", features, "--model.mixture.size=40", *RENDERED]
    cli("fit", *options)
    python("-m", "reid_zoo", "fit", *options, "--trainer.devices=2", OMP_NUM_THREADS="1")
    run = Path("runs/ide-gmm-xqda-synthetic")
    cli("test", *options, "--ckpt_path", run / "version_0/checkpoints/last.ckpt")
    tested = np.genfromtxt(run / "version_2/metrics.csv", delimiter=",", names=True)["testmAP"]
    data = reid_zoo.data.benchmarks.Synthetic(people=16, frames=2)
    for version in (0, 1):
        report = reid_zoo.evaluate(reid_zoo.load(run / f"version_{version}/model"), data)
        assert (report["mAP"], report["transductive"]) == (pytest.approx(tested, abs=0.01), True)
    assert "no limit" in cli("fit", *options, "--trainer.max_steps=1", fails=True).err


def test_a_metric_over_mcm_keeps_channels_and_modes(cli):
    cli("fit", "--config=mcm-label-free-ward", "--model.components=5", *RENDERED, "--data.people=8")
    model = reid_zoo.load("runs/mcm-label-free-synthetic/version_0/model")
    report = reid_zoo.evaluate(model, reid_zoo.data.benchmarks.Synthetic(people=8, frames=2))
    assert (len(model.channels), model.modes, report["transductive"]) == (3, 3, False)
    assert report["protocols"]["general-tracks"]["valid_queries"] == 24


def test_evaluate_solves_a_recipe_for_every_split(cli, picture):
    for person, camera in product(range(8), "ab"):
        picture(Path(f"VIPeR/cam_{camera}/{person:03}_0.bmp"), seed=person, size=(24 + (camera == "a"), 48))
    report = json.loads(cli("evaluate", "lomo-xqda-viper", "--data=viper", "--root=.", "--json").out)
    assert (report["trials"], report["rank1"], report["transductive"]) == (10, 1, False)


def test_a_checkpoint_names_the_shipped_model_that_it_builds_on(picture):
    model = LearntMetric.over(reid_zoo.load("mini-market1501", device="cpu"), 4).eval()
    again = reid_zoo.load(model.save_pretrained("first")).save_pretrained("second")
    assert (again / "model.safetensors").stat().st_size < 100_000
    assert identity_of(reid_zoo.load(again)) == identity_of(model)

    config = json.loads((again / "config.json").read_text())
    config["builds_on"]["features"]["sha256"] = "0"
    (again / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=r"second builds on .*mini-market1501"):
        reid_zoo.load(again)

    model.features.neck.running_mean += 1
    assert identity_of(reid_zoo.load(model.save_pretrained("changed"))) == identity_of(model)
