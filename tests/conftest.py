import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from footage import quick_model
from PIL import Image

from reid_zoo.cli.main import main
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.text.prompts import prompts


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that one worker is not left with it at the end."""
    items.sort(key=lambda item: "msmt17_size" not in item.name)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, cache, monkeypatch):
    """No test sees the user's zoo, data or network, or an earlier test's seed."""
    saved = os.environ.copy()
    os.environ.update(REID_ZOO_HOME=str(tmp_path / "zoo"), REID_ZOO_CACHE=str(cache), HF_HUB_OFFLINE="1")
    for name in ("REID_ZOO_DATA", "REID_ZOO_DEBUG", "REID_ZOO_HUB", "PL_GLOBAL_SEED"):
        os.environ.pop(name, None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["reid-zoo"])
    torch.manual_seed(0)
    yield
    os.environ.clear()
    os.environ.update(saved)


@pytest.fixture
def model():
    return IDE("test_resnet.r160_in1k", (64, 32)).eval()


@pytest.fixture
def quick():
    return quick_model()


@pytest.fixture
def picture():
    """Makes a smooth random image, and saves it if given a path."""

    def make(path=None, seed=0, size=(24, 48)):
        coarse = np.random.default_rng(seed).integers(0, 256, (4, 2, 3), dtype=np.uint8)
        image = Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
        return image

    return make


@pytest.fixture
def people_folder(tmp_path, picture):
    """Makes root/<person>/<n>.png, in which each person's images look alike."""

    def make(people=4, images=3, name="people"):
        for person in range(people):
            for n in range(images):
                picture(tmp_path / name / f"person {person}" / f"{n}.png", seed=person, size=(24 + n, 48))
        return tmp_path / name

    return make


@pytest.fixture
def touch(tmp_path):
    """Makes empty files: listing a benchmark reads only names."""

    def make(names, root=tmp_path):
        paths = [root / name for name in names]
        for folder in {path.parent for path in paths}:
            folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.touch()
        return root

    return make


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns what it printed. With `fails`, it must exit with an error."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        if fails:
            with pytest.raises(SystemExit) as stop:
                main(list(map(str, arguments)))
            assert stop.value.code not in (0, None)
        else:
            main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


@pytest.fixture
def python():
    """Runs Python in a process of its own, and returns its standard output."""

    def run(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def tiny():
    """Options that shrink a recipe to a second's work."""
    return [
        *("--config", "ide-synthetic", "--model.backbone", "test_resnet.r160_in1k", "--model.pretrained", "false"),
        *("--data.people", "16", "--data.frames", "2", "--data.people_per_batch", "4", "--data.val_fraction", "0.25"),
        *("--trainer.max_epochs", "2", "--trainer.accelerator", "cpu", "--trainer.precision", "32-true"),
    ]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny, untrained SigLIP."""
    import tokenizers
    import transformers

    folder, words = tmp_path_factory.mktemp("siglip"), {word for one in prompts(2000) for word in one.text.split()}
    vocabulary = {word: number for number, word in enumerate(["<pad>", "<unk>", *sorted(words)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    size = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = size | {"vocab_size": len(vocabulary), "max_position_embeddings": 24}
    transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=size)).save_pretrained(folder)
    return folder
