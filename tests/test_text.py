"""Search by text, with a tiny untrained SigLIP and with a stand-in that knows colours."""

import json
import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from footage import filmed
from test_search import Page

import reid_zoo
from reid_zoo.adaptation.network import Adapted
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.scene import Walk
from reid_zoo.models.text.fitting import fit_text_map
from reid_zoo.models.text.prompts import COLOURS, GARMENTS
from reid_zoo.networks.config import identity_of


@pytest.fixture
def mapped(cli, encoder, model, people_folder):
    """The folder of `model` with a text map."""
    model.record.name, model.threshold = "mine", 0.5
    options = ["--model.start_from", model.save_pretrained("plain"), "--model.encoder", encoder, "--model.prompts", 50]
    cli("fit", "--config", "text-map", *options, "--data", "unlabelled", "--data.root", people_folder(8))
    return next(Path("runs").glob("*/*/model"))


def test_the_map_tells_top_from_trousers_where_the_whole_crop_cannot():
    def encode(texts):
        """A colour counts for both garments, and a little more for the one that it is of."""
        rows = torch.zeros(len(texts), 3, len(COLOURS))
        for row, text in zip(rows, texts, strict=True):
            for number, colour in enumerate(COLOURS):
                for part, garments in enumerate(GARMENTS.values(), 1):
                    if any(garment.format(colour).removeprefix("a ") in text for garment in garments):
                        row[0, number], row[part, number] = 1, 0.2
        return F.normalize(F.pad(rows.flatten(1), (0, 1), value=1))

    worn = F.one_hot(torch.randint(len(COLOURS), (600, 2))).float()
    features = F.normalize(F.pad(torch.cat([worn.sum(dim=1, keepdim=True), worn], dim=1), (0, 25)), dim=2)
    embeddings = F.normalize(worn.flatten(1) @ torch.randn(24, 40) + 0.1 * torch.randn(600, 40))
    text_map = fit_text_map(embeddings, features, encode, 500)
    top, legs = worn.argmax(dim=2).T
    for text, wanted in {
        "a red jacket": top == 3,
        "red jeans": legs == 3,
        "a black shirt and white shorts": (top == 0) & (legs == 1),
    }.items():
        scores = embeddings @ (encode([text])[0] @ text_map[:-1] + text_map[-1])
        assert scores[wanted].min() > scores[~wanted].max(), text


def test_a_fitted_model_is_the_same_model_and_keeps_its_map(cli, mapped):
    model = reid_zoo.load(mapped)
    assert (model.title, model.threshold, model.record.trained_on) == ("mine", 0.5, [])
    rows = model.embed_text(["a red jacket", "A Red Jacket", "blue jeans"])
    assert (rows.shape, torch.equal(rows[0], rows[1]), torch.equal(rows[0], rows[2])) == ((3, 96), True, False)
    torch.testing.assert_close(rows.norm(dim=1), torch.ones(3))
    assert identity_of(model) == identity_of(reid_zoo.load("plain"))
    assert "## Search by text" in (mapped / "README.md").read_text()
    cli("add", mapped)
    assert torch.equal(reid_zoo.load("mine").embed_text("blue jeans"), model.embed_text("blue jeans"))
    for bad, cause in (([], "Expected descriptions"), (" ", "Expected descriptions"), ("red " * 99, "up to 24 tokens")):
        with pytest.raises(ValueError, match=cause):
            model.embed_text(bad)
    with pytest.raises(ValueError, match="fit --config text-map"):
        reid_zoo.load("plain").embed_text("a hat")


def test_the_map_survives_adapting(mapped):
    for number, sample in enumerate(Synthetic(people=24, frames=2).current.train):
        (folder := Path("site", sample.camera)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").symlink_to(sample.path)
    model = reid_zoo.load(mapped)
    model.threshold = 0.001
    adapted = reid_zoo.load(model.adapt("site").adapt("site").save_pretrained("adapted"))
    assert (isinstance(adapted, Adapted), bool(adapted.cuts.max() > 0.5)) == (True, True)
    plain = model.embed("site")
    before = (plain - adapted.centre) @ model.embed_text("a red jacket")[0]
    assert torch.equal((adapted.corrected(plain) @ adapted.embed_text("a red jacket")[0]).sign(), before.sign())


def test_folders_galleries_sites_and_videos_are_ranked_and_nothing_is_accepted(cli, mapped):
    def found(*arguments):
        (query,) = json.loads(cli("search", *arguments, "--json", "--overwrite").out)["queries"]
        assert (query["query"], any(match["accepted"] for match in query["matches"])) == (text, False)
        assert text in Page("search.html").text
        return query["matches"]

    text, model = "a <red> jacket", reid_zoo.load(mapped)
    files = sorted(Path("people").glob("*/*"))
    best = (model.embed(files) @ model.embed_text(text)[0]).argmax()
    in_folder = found("--text", text, "people", "-m", mapped, "--save-gallery", "all.gallery")
    assert (len(in_folder), in_folder[0]["source"]) == (10, str(files[best].absolute()))
    assert found("all.gallery", "-m", mapped, "--text", text) == in_folder

    model.threshold = 2.0  # under which everybody is
    video, boxes = filmed("door.mp4", [Walk(0, 0, 2, 0, 100), Walk(1, 0, 2, 400, 300)], 2)
    site = reid_zoo.Site("site", model).add(video, boxes)
    assert [match["person"] for match in found("--text", text, "site")] == [h.person for h in site.search(text=text)[0]]
    assert [len(hits) for hits in site.search(text=["a hat", "a scarf"], k=1)] == [1, 1]
    assert found("--text", text, video, "-m", mapped)

    for arguments, cause in {
        ("--text", text, files[0], "people"): "Expected QUERY WHERE",
        ("people",): "Expected QUERY WHERE",
        ("--text", text, "people", "--heat-maps"): "not for --text",
        ("--text", text, "people", "-m", "plain"): "no text map",
    }.items():
        assert re.search(cause, cli("search", *arguments, "--overwrite", fails=True).err)
