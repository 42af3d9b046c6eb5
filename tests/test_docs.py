"""The examples of the README and the manual, on rendered people, outside the checkout."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.scene import Walk, film

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A comment such as <!-- needs torchreid --> marks an example that takes something from outside.
BLOCK = re.compile(r"(<!-- needs .*? -->\n+)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page, *languages):
    return [code for needs, language, code in BLOCK.findall(page.read_text()) if language in languages and not needs]


@pytest.fixture
def files():
    """What the examples refer to."""
    data = Synthetic(people=24, frames=2)
    Path("campus").symlink_to(data.folder)
    samples = [sample for sample in data.current.train if sample.outfit == "0"]
    for number, sample in enumerate(samples):
        folders = [f"site/{('door', 'hall', 'yard')[int(sample.camera)]}"] * (number % 2)
        folders += [f"people/{('ada', 'grace')[number // 6]}", "gallery"] if number < 12 else []
        for folder in folders:
            Path(folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, f"{folder}/{number}.png")
    Image.open(samples[0].path).save("query.jpg")
    frame = Image.new("RGB", (128, 128))
    for number in range(2):
        frame.paste(Image.open(samples[6 * number].path), (64 * number, 0))
    frame.save("frame.jpg")
    for camera, name in enumerate(("door", "hall")):
        film(Path(f"{name}.mp4"), [Walk(0, 0, 2, 50, 200)], [n / 5 for n in range(10)], camera)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p.stem != "extending"], ids=lambda p: p.name
)
def test_the_python_examples_run(page, files):
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), names)
    assert len(names) > 2


def test_the_commands_for_sites_run(cli, files):
    commands = "".join(blocks(ROOT / "docs/sites.md", "sh")).splitlines()
    said = [cli(*shlex.split(command, comments=True)[1:]).out for command in commands]
    assert ("door 2027-01-04 08:00:00" in said[2], reid_zoo.Site("found").people) == (True, [])


def test_the_four_extensions_run_from_another_folder(cli, files, python, monkeypatch):
    page = ROOT / "docs/extending.md"
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for table in (
        "networks.architectures.ARCHITECTURES",
        "networks.backbone.OWN_BACKBONES",
        "data.benchmarks.BENCHMARKS",
    ):
        module, name = f"reid_zoo.{table}".rsplit(".", 1)
        for key in ("cosface", "plain-cnn", "campus"):  # so that they are forgotten afterwards
            monkeypatch.setitem(getattr(__import__(module, fromlist=[name]), name), key, None)
            del getattr(sys.modules[module], name)[key]
    for code in blocks(page, "python", "yaml"):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
    for command in "".join(blocks(page, "sh")).splitlines():
        cli(*shlex.split(command)[1:])
    assert "train/CenterLoss" in Path("runs/center-synthetic/version_0/metrics.csv").read_text()
    assert reid_zoo.load("cosface-site").base.architecture == "cosface"
    assert reid_zoo.load("runs/center-campus/version_0/model").record.trained_on[0]["terms"].endswith("university.")

    # A new process, elsewhere: the run's own config finds the code, and the checkpoint alone does not.
    run = Path("runs/cosface-synthetic/version_0").absolute()
    monkeypatch.chdir("gallery")
    program = f"""if True:
        import reid_zoo
        from reid_zoo.cli.main import main
        try:
            reid_zoo.load("{run}/model")
        except ValueError as error:
            print(error)
        main(["test", "--config", "{run}/config.yaml", "--ckpt_path", "{run}/checkpoints/last.ckpt"])
    """
    assert "--import FILE" in python("-c", program)
    assert "test/mAP" in Path("runs/cosface-synthetic/version_0/metrics.csv").read_text()


def test_a_name_cannot_be_taken_twice():
    class Mine(reid_zoo.ReIDModel):
        architecture = "ide"

    with pytest.raises(ValueError, match="'ide' is taken"):
        reid_zoo.register(Mine)
    with pytest.raises(TypeError, match="register takes"):
        reid_zoo.register(len)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (target, anchor)


def test_the_wheel_holds_all_that_loading_needs(python):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True)
    zipfile.ZipFile(next(Path().glob("*.whl"))).extractall("installed")
    program = """if True:
        import numpy, reid_zoo
        model = reid_zoo.load(precision="float32")
        model.save_pretrained("copy")
        print(reid_zoo.__file__, len(model.embed(numpy.zeros((9, 9, 3), "uint8"))), *reid_zoo.list_models())
    """
    file, count, *names = python("-c", program, PYTHONPATH=str(Path("installed").absolute())).split()
    assert (Path(file).parts[-3], count, names) == ("installed", "1", reid_zoo.list_models())
