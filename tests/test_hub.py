"""The real Hub client, against a server of the tests' own."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest
import torch
from hub_server import Hub, card_errors
from huggingface_hub import HfApi, ModelCard, constants, hf_api

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.zoo.loading import locate

ROOT = Path(__file__).parents[1]


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        os.environ.update(HF_TOKEN="hf_test", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        yield server
        server.shutdown()


def latest(hub, repository):
    return list(hub.commits[repository].values())[-1]


def test_one_private_commit_and_back_also_offline(hub, model, picture, monkeypatch):
    first = model.push_to_hub("org/ide")
    assert (hub.private["org/ide"], len(hub.commits["org/ide"])) == (True, 2)
    assert sorted(latest(hub, "org/ide")) == [".gitattributes", "README.md", "config.json", "model.safetensors"]
    with pytest.raises(FileExistsError, match="already holds"):
        model.push_to_hub("org/ide")
    model.threshold = 0.5
    model.push_to_hub("org/ide", overwrite=True)
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert [reid_zoo.load(address).threshold for address in (first, "hf://org/ide")] == [None, 0.5]
    assert torch.equal(reid_zoo.load(first).embed(picture()), model.embed(picture()))
    with pytest.raises(OSError, match="org/other"):
        reid_zoo.load("hf://org/other")


def test_nothing_becomes_public_unasked(hub, cli, model):
    cli("push", model.save_pretrained("saved"), "org/open", "--public")
    assert not hub.private["org/open"]
    assert "is public" in cli("push", "saved", "org/open", "--overwrite", fails=True).err
    assert "org/name" in cli("push", "saved", fails=True).err
    assert "org/name" in cli("push", "saved", "bare", fails=True).err


def test_the_namespace_is_asked_last_and_only_for_names(hub, cli, model):
    model.record.name, model.record.trained_on = "ide-site", Synthetic().provenance()
    os.environ["REID_ZOO_HUB"] = "org"
    cli("push", model.save_pretrained("saved"))
    model.push_to_hub("org/cvsl-ltcc")
    assert reid_zoo.load("ide-site").record.name == "ide-site"
    with pytest.raises(ValueError, match="trained on ltcc, but it was on synthetic"):
        reid_zoo.load("cvsl-ltcc")
    with pytest.raises(FileNotFoundError, match="reid-zoo fit --config cal-ltcc"):
        reid_zoo.load("cal-ltcc")
    cli("download", "ide-site")
    hub.requests = 0
    for name in ("ide-site", "pose", "saved"):
        reid_zoo.load(name)
    with pytest.raises(FileNotFoundError):
        reid_zoo.load("private/folder")
    assert hub.requests == 0


def test_a_damaged_download_fails_its_checksum_until_downloaded_again(hub, cli, model):
    model.push_to_hub("org/site")
    weights = locate("hf://org/site") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(ValueError, match="checksum"):
        reid_zoo.load("hf://org/site")
    cli("download", "org/site")
    assert reid_zoo.load("site").dimensions == reid_zoo.load("hf://org/site").dimensions


@pytest.mark.parametrize(
    "change",
    [
        {"architecture": "os:system"},
        {"arguments": {"backbone": "hf-hub:org/other"}},
        {
            "architecture": "adapted",
            "arguments": {"base": {"architecture": "os:system"}, "cameras": [], "directions": 1},
        },
    ],
)
def test_a_strangers_config_names_no_code(hub, model, change):
    model.push_to_hub("org/odd")
    files = latest(hub, "org/odd")
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | change).encode()
    files["modeling.py"] = b"raise SystemExit"
    with pytest.raises(ValueError, match="describes no model"):
        reid_zoo.load("hf://org/odd")
    assert not (locate("hf://org/odd") / "modeling.py").exists()


def test_fit_pushes_at_its_end_and_survives_a_failure(hub, cli, tiny):
    hub.refuse_commits = True
    assert "reid-zoo push runs/ide-synthetic/version_0/model org/run" in cli("fit", *tiny, "--push", "org/run").err
    hub.refuse_commits = False
    cli("fit", *tiny, "--push", "org/run")
    assert (
        latest(hub, "org/run")["model.safetensors"]
        == Path("runs/ide-synthetic/version_0/model/model.safetensors").read_bytes()
    )


def test_a_public_push_makes_a_private_repository_public(hub, cli, python):
    environment = {
        "HF_ENDPOINT": hub.url,
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    python("-m", "reid_zoo", "push", "lomo", "org/lomo", **environment)  # a process that has not imported timm
    assert hub.private["org/lomo"]
    cli("push", "lomo", "org/lomo", "--public", "--overwrite")
    assert not hub.private["org/lomo"]


@pytest.mark.parametrize("name", ["mini-market1501", "lomo"])
def test_cards_have_a_licence_and_a_model_index(name):
    model = reid_zoo.load(name)
    data = ModelCard.load(model.save_pretrained("saved") / "README.md").data
    assert (data.license, data.model_name) == ("other", name)
    found = [result.metric_value for result in data.eval_results if result.metric_type == "mAP"]
    assert found == [round(100 * scores["mAP"], 1) for scores in model.record.scores]


@pytest.mark.parametrize("card", sorted(ROOT.glob("checkpoints/*/README.md")), ids=lambda card: card.parent.name)
def test_the_hub_takes_the_shipped_cards(card):
    assert not card_errors(card.read_text())


@pytest.mark.parametrize(
    "header",
    [
        "license_link: README.md",
        "license: mine",
        "license_name: My terms",
        "pipeline_tag: re-identification",
        "tags: [1]",
        "model-index: [{name: a}]",
        "model-index: [{name: a, results: [{task: {type: b}, dataset: {type: c d, name: c},"
        " metrics: [{type: e, value: 1}]}]}]",
    ],
)
def test_a_refused_card_creates_no_repository(hub, model, monkeypatch, header):
    monkeypatch.setattr("reid_zoo.storage.card.model_card", lambda *_: f"---\n{header}\n---\n")
    monkeypatch.delattr(HfApi, "create_repo")
    with pytest.raises(ValueError, match="card"):
        model.push_to_hub("org/ide")


@pytest.mark.parametrize("name", ["Lager: Süd #2", "倉庫", "a/b/c", "2027"])
def test_any_name_of_a_model_or_benchmark_gives_a_valid_card(hub, name):
    model = reid_zoo.load("lomo-xqda-viper")
    model.record.name = model.record.scores[0]["data"] = name
    model.push_to_hub("org/lomo")
    data = ModelCard(latest(hub, "org/lomo")["README.md"].decode()).data
    assert (data.model_name, data.eval_results[0].dataset_name) == (name, f"{name}, a-to-b")


@pytest.mark.parametrize("name", ["checkpoint", "adapted"])
def test_a_model_of_an_earlier_release_is_pushed_with_a_new_card(hub, cli, name):
    shutil.copytree(ROOT / "tests/released" / name, "saved")
    Path("saved/README.md").write_text("---\nlicense: other\nlicense_link: README.md\n---\n")
    cli("push", "saved", "org/old")
    assert not card_errors(latest(hub, "org/old")["README.md"].decode())


def test_a_failed_push_deletes_only_the_empty_repository_that_it_created(hub, model, monkeypatch):
    HfApi().create_repo("org/prepared", private=True)
    hub.refuse_commits = True
    for repository in ("org/prepared", "org/new"):
        with pytest.raises(OSError, match="quota"):
            model.push_to_hub(repository)
    assert list(hub.commits) == ["org/prepared"]

    def lose_the_answer(*arguments, commit=HfApi.create_commit, **options):
        commit(*arguments, **options)
        raise TimeoutError

    hub.refuse_commits = False
    monkeypatch.setattr(HfApi, "create_commit", lose_the_answer)
    with pytest.raises(OSError, match="org/new"):
        model.push_to_hub("org/new")
    assert "model.safetensors" in latest(hub, "org/new")
