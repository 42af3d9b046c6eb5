"""Embedding, checkpoints and the catalogue."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from PIL import Image

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.rendering import passers_by
from reid_zoo.files import atomic, packaged
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone
from reid_zoo.zoo.catalogue import DEFAULT_MODEL, READY_MADE, recipes

METRICS = ["ide-gmm-xqda-ward", "lomo-xqda-viper", "mcm-label-free-ward"]
SHIPPED = sorted(folder.name for folder in packaged("checkpoints").iterdir())


def test_every_form_of_an_image_embeds_alike(model, picture, tmp_path):
    image = picture(tmp_path / "crops/a.png")
    array = np.array(image)
    tensor = torch.tensor(array).permute(2, 0, 1)[None]
    others = [picture(seed=n, size=(10 * n, 50)) for n in range(1, 7)]
    in_batch = model.embed([*others[:3], image, *others[3:]], batch_size=5)
    assert (in_batch.shape, in_batch.dtype) == ((7, model.dimensions), torch.float32)
    assert not torch.allclose(in_batch[3], in_batch[2], atol=1e-4)
    for form in (tmp_path / "crops", str(tmp_path / "crops/a.png"), image, [array], array, array[None], tensor):
        torch.testing.assert_close(model.embed(form)[0], in_batch[3])
    opened = Image.open(tmp_path / "crops/a.png")
    torch.testing.assert_close(model.embed([opened] * 7), in_batch[3].expand(7, -1))
    assert (array == np.asarray(picture())).all()
    assert image.tobytes() == picture().tobytes()


def test_renamed_files_embed_alike(model, picture, tmp_path):
    picture(tmp_path / "0001_c1s1.png")
    before = model.embed(tmp_path / "0001_c1s1.png")
    assert torch.equal(before, model.embed((tmp_path / "0001_c1s1.png").rename(tmp_path / "0002_c5s1.png")))


@pytest.mark.parametrize(
    "images",
    [
        torch.rand(2, 3, 8, 8),
        torch.zeros(2, 8, 8, 3, dtype=torch.uint8),
        torch.zeros(2, 3, 8, 3, dtype=torch.uint8),
        torch.zeros(3, 8, 8, dtype=torch.uint8),
        [np.zeros((8, 8, 3))],
        [np.zeros((3, 8, 8), np.uint8)],
        [np.zeros((0, 8, 3), np.uint8)],
        [["a.jpg"]],
        {"a.jpg"},
        None,
    ],
)
def test_ambiguous_input_is_refused(model, images):
    with pytest.raises((ValueError, TypeError), match="Expected a folder"):
        model.embed(images)


def test_embedding_leaves_a_training_model_as_it_was(model, picture):
    expected = model.embed(picture())
    assert torch.equal(model.train().embed(picture()), expected)
    assert model.neck.training


def test_tracks_and_distances(model, picture):
    crops = [picture(seed=n) for n in range(4)]
    frames, tracks = model.embed(crops), model.embed_tracks([crops[:3], crops[3:]])
    torch.testing.assert_close(tracks, F.normalize(torch.stack([frames[:3].mean(0), frames[3]])))
    torch.testing.assert_close(model.distance(tracks, frames.numpy()), (tracks[:, None] - frames).norm(dim=2))
    assert model.embed([]).shape == model.embed_tracks([]).shape == (0, model.dimensions)
    for bad in ([crops, []], crops):
        with pytest.raises(ValueError, match="empty or a bare image"):
            model.embed_tracks(bad)
    with pytest.raises(ValueError, match="as `embed` returns"):
        model.distance(frames[0], frames)


@pytest.mark.parametrize(
    ("name", "pooling", "stride"),
    [
        ("resnet18.a1_in1k", "gem", 1),
        ("test_resnet.r160_in1k", "max-avg", 1),
        ("mobilenetv3_small_050.lamb_in1k", "avg", 1),
        ("test_convnext.r160_in1k", "avg", 2),
        ("test_vit.r160_in1k", "token-avg", 2),
        ("swin_tiny_patch4_window7_224.ms_in1k", "avg", 2),
    ],
)
def test_backbones_use_every_weight_that_they_leave_trainable(name, pooling, stride):
    backbone, pixels = Backbone(name, (128, 64), pooling, stride), torch.randn(2, 3, 128, 64)
    backbone.freeze(1)
    features = backbone(pixels)
    features.square().sum().backward()
    assert features.shape == (2, backbone.dimensions)
    assert all((weight.grad is not None) == weight.requires_grad for weight in backbone.parameters())
    assert not next(backbone.parameters()).requires_grad
    if stride == 1:
        assert backbone.network.forward_features(pixels).shape[2:] == (8, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet51"}, "no backbone"),
        ({"backbone": "hf-hub:someone/something"}, "no backbone"),
        ({"backbone": "test_resnet", "pooling": "token"}, "no class token"),
        ({"backbone": "test_vit", "last_stride": 1}, "no last stride"),
        ({"input_size": (10**6, 64)}, "at most 2048"),
    ],
)
def test_impossible_networks(options, message):
    with pytest.raises(ValueError, match=message):
        IDE(**options)


def test_preprocessing_travels_with_the_weights(picture, tmp_path):
    model = IDE("test_vit.r160_in1k", (384, 128), "token", mean=(0.1, 0.2, 0.3))
    model.threshold = 0.75
    moved = model.save_pretrained(tmp_path / "first").rename(tmp_path / "second")
    loaded = reid_zoo.load(moved, device="cpu")
    assert torch.equal(loaded.embed(picture()), model.embed(picture()))
    assert loaded.threshold == 0.75
    assert sorted(file.name for file in moved.iterdir()) == ["README.md", "config.json", "model.safetensors"]


def test_half_precision(model, picture, tmp_path):
    exact = model.embed(picture())
    folder = model.save_pretrained(tmp_path / "half", half=True)
    for precision in ("float32", "bfloat16"):
        assert F.cosine_similarity(reid_zoo.load(folder, precision=precision).embed(picture()), exact) > 0.999
    again = reid_zoo.load(folder).save_pretrained(tmp_path / "again")
    assert (again / "model.safetensors").read_bytes() == (folder / "model.safetensors").read_bytes()


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model, checkpoint folder"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_text("<html>Sign in</html>"), "checksum"),
        (lambda f: (f / "config.json").write_text("<html>Sign in</html>"), "not JSON"),
        (lambda f: edit_config(f, arguments={"backbone": "test_vit"}), "do not fit"),
        (lambda f: edit_config(f, architecture="os:system"), "no architecture"),
        (lambda f: edit_config(f, format_version=99), "format version 99"),
    ],
)
def test_a_bad_checkpoint_never_loads(model, tmp_path, damage, message):
    damage(model.save_pretrained(tmp_path / "saved"))
    with pytest.raises((ValueError, FileNotFoundError), match=message) as error:
        reid_zoo.load(tmp_path / "saved")
    assert "saved" in str(error.value)


def test_the_first_checkpoints_of_format_1_open(model, picture, tmp_path):
    file = model.save_pretrained(tmp_path / "saved") / "config.json"
    config = {
        key: value for key, value in json.loads(file.read_text()).items() if key not in ("calibration", "unlabelled")
    }
    assert sorted(config["arguments"]) == ["backbone", "bn_neck", "last_stride", "linear_map", "pooling"]
    file.write_text(json.dumps(config))
    assert torch.equal(reid_zoo.load(file.parent).embed(picture()), model.embed(picture()))


def test_foreign_files_never_load(model, tmp_path):
    (tmp_path / "page.ckpt").write_text("<html>Sign in</html>")
    torch.save({"state_dict": model.state_dict()}, tmp_path / "other.ckpt")
    for name in ("page.ckpt", "other.ckpt"):
        with pytest.raises(ValueError, match=name):
            reid_zoo.load(name)


def test_nothing_is_overwritten_unasked(model, tmp_path):
    folder = model.save_pretrained(tmp_path / "saved")
    with pytest.raises(FileExistsError):
        model.save_pretrained(folder)
    model.threshold = 0.5
    assert reid_zoo.load(model.save_pretrained(folder, overwrite=True)).threshold == 0.5
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="more than a checkpoint"):
        model.save_pretrained(folder, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(TypeError), atomic(tmp_path / "file", overwrite=True) as draft:
        draft.write_text(None)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_names():
    assert reid_zoo.list_models(pretrained=True) == sorted([*SHIPPED, *READY_MADE])
    assert DEFAULT_MODEL in SHIPPED
    assert reid_zoo.list_models() == sorted({*recipes(), *READY_MADE})
    with pytest.raises(FileNotFoundError, match="Did you mean dinov2-market1501"):
        reid_zoo.load("dinov2-market")
    with pytest.raises(FileNotFoundError, match="reid-zoo fit --config ide-synthetic"):
        reid_zoo.load("ide-synthetic")


def test_the_metric_for_mars_takes_no_features_that_saw_its_test_people():
    with pytest.raises(FileNotFoundError, match=r"^ide-mars is a recipe with no weights"):
        reid_zoo.load("ide-gmm-xqda-mars", pretrained=False)


@pytest.mark.parametrize("name", sorted(recipes().keys() - {"ide-gmm-xqda-mars", "detector", "text-map"}))
def test_every_recipe_builds_offline(name, picture):
    model = reid_zoo.load(name, pretrained=False)
    assert 0 < model.embed(picture()).norm() < torch.inf
    assert model.threshold is None


@pytest.mark.parametrize("name", sorted({*SHIPPED} - {"pose", "detector", *METRICS}))
def test_shipped_models_tell_people_apart(name):
    model = reid_zoo.load() if name == DEFAULT_MODEL else reid_zoo.load(name)
    assert (model.record.name, name.endswith(f"-{model.record.data_name}")) == (name, True)
    assert 0 < model.threshold < 2
    report = reid_zoo.evaluate(model, Synthetic(people=16, frames=2))
    assert report["protocols"]["same-clothes"]["rank1"] > 0.5  # chance is under 0.05
    assert model.embed(np.zeros((128, 64, 3), np.uint8)).isfinite().all()


@pytest.mark.parametrize("name", METRICS)
def test_shipped_metrics_are_of_the_first_split(name, cli):
    model, people = reid_zoo.load(name), passers_by(4)
    assert (name.endswith(model.record.data_name), model.record.trained_on[-1]["split"]) == (True, 0)
    moved = model.embed([person.crop((0, 0, 64, 127)) for person in people])
    assert model.distance(moved, model.embed(people)).diagonal().mean() < model.distance(moved, moved).mean()
    assert "--record needs" in cli("evaluate", name, "--data=synthetic", "--record", fails=True).err


@pytest.mark.parametrize("name", [DEFAULT_MODEL, "mini-mixed"])
def test_crops_that_show_nobody_match_nothing(name):
    model, people, rng = reid_zoo.load(name), passers_by(8), np.random.default_rng(0)
    blanks = [np.full((128, 64, 3), colour, np.uint8) for colour in rng.integers(0, 256, (8, 3))]
    slivers = [np.asarray(person)[:, 30:33] for person in people]
    ground = [rng.normal(shade, 12, (32, 16, 1)).repeat(3, 2).astype(np.uint8) for shade in range(60, 180, 15)]
    gallery = reid_zoo.Gallery(model)
    gallery.add(["blank", "sliver", "ground"], [blanks[0], slivers[0], ground[0]])
    assert set(gallery.identify(blanks + slivers + ground)) == {"unknown"}
    assert not model.shows_nobody(model.embed(people)).any()
    assert (model.record.teachers[0], "partly private" in model.record.outside[0]["terms"]) == ("intel-0277", True)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_were_trained_by_their_recipes(name):
    def within(stated, recorded):
        if isinstance(stated, dict):
            return all(within(value, recorded[key]) for key, value in stated.items())
        if isinstance(stated, list):
            return all(within(*pair) for pair in zip(stated, recorded, strict=True))
        return stated == recorded or str(recorded).endswith(f".{stated}")  # a class is recorded by its whole path

    def included(part, folder):
        """With the files that it names in the place of their names, and lists within lists of sets joined."""
        if isinstance(part, str) and part.endswith(".yaml"):
            return included(yaml.safe_load((folder / part).read_text()), (folder / part).parent)
        if isinstance(part, dict):
            return {key: included(value, folder) for key, value in part.items()}
        return [included(one, folder) for one in part] if isinstance(part, list) else part

    def flat(data):
        if "sets" not in data:
            return data
        return data | {"sets": [one for own in data["sets"] for one in own["init_args"].get("sets", [own])]}

    recipe = included(yaml.safe_load(recipes()[name].read_text()), recipes()[name].parent)
    stated = {"model": recipe["model"]["init_args"], "data": recipe["data"]["init_args"], "trainer": recipe["trainer"]}
    recorded = reid_zoo.load(name).record.training["recipe"]
    assert within(stated | {"data": flat(stated["data"])}, recorded | {"data": flat(recorded["data"])})
    assert all(stated["model"].get(part) == recorded["model"].get(part) for part in ("start_from", "teacher"))


def test_inference_needs_no_lightning(python, model, tmp_path):
    program = """if True:
        import sys, reid_zoo
        reid_zoo.list_models()
        print("torch" in sys.modules)
        reid_zoo.load(sys.argv[1]).embed([])
        print("lightning" in sys.modules)
    """
    assert python("-c", program, model.save_pretrained(tmp_path / "saved")).split() == ["False", "False"]
