"""The examples of the README and the manual, on rendered people, outside the checkout."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from string import Template

import pytest
import yaml
from PIL import Image

import reid_zoo
from reid_zoo.cli.parser import parser
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.scene import Walk, film
from reid_zoo.zoo.catalogue import recipes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# A comment such as <!-- needs torchreid --> marks an example that takes something from outside.
BLOCK = re.compile(r"(<!-- needs .*? -->\n+)?```(\w+)\n(.*?)```", re.DOTALL)


def blocks(page, *languages):
    return [code for needs, language, code in BLOCK.findall(page.read_text()) if language in languages and not needs]


def commands(code):
    """The arguments of each `reid-zoo` in a block of shell."""
    variables = {}
    for line in code.replace("\\\n", "").splitlines():
        words = shlex.split(Template(line).safe_substitute(variables), comments=True)
        variables |= dict(word.split("=") for word in words[:1] if "=" in word)
        if start := next((place + 1 for place, word in enumerate(words) if word in ("reid-zoo", "reid_zoo")), 0):
            yield words[start:]


def shortened(arguments, encoder):
    """A run takes one small step, and downloads nothing."""
    if arguments[0] != "fit" or not (recipe := recipes().get(arguments[2])):
        return arguments
    module = yaml.safe_load(recipe.read_text())["model"]["class_path"]
    if "TextMap" in module:
        return [*arguments, "--model.encoder", encoder, "--model.prompts", 20]
    quick = (
        "--trainer.max_steps=1 --model.pretrained=false --model.optimization.compile=false --data.people_per_batch=2"
    )
    return arguments if "Metric" in module else [*arguments, *quick.split()]


@pytest.fixture
def files(monkeypatch):
    """What the examples refer to."""
    data = Synthetic(people=24, frames=2)
    Path("campus").symlink_to(data.folder)
    samples = [sample for sample in data.current.train if sample.outfit == "0"]
    for number, sample in enumerate(samples):
        person, camera, market = number // 6, int(sample.camera), "data/market1501/Market-1501-v15.09.15"
        folders = [f"people/{['ada', 'grace', *range(10)][person]}", *["gallery", "crops"] * (person < 2)]
        folders += [f"site/{('door', 'hall', 'yard')[camera]}"] * (number % 2)
        folders += [f"data/viper/VIPeR/cam_{'abc'[camera]}"] * (number % 2 and person < 6)
        folders += [f"{market}/{'bounding_box_train' if person < 6 else ('query', 'bounding_box_test')[camera > 0]}"]
        for folder in folders:
            Path(folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, f"{folder}/{2000 + person}_c{camera}_{number}.png")
    monkeypatch.setenv("REID_ZOO_DATA", str(Path("data").absolute()))
    Image.open(samples[0].path).save("query.jpg")
    frame = Image.new("RGB", (128, 128))
    for number in range(2):
        frame.paste(Image.open(samples[6 * number].path), (64 * number, 0))
    for name in ("frame.jpg", "photo.jpg", "my-pictures/images/a.jpg", "my-pictures/images/b.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        frame.save(name)
    Path("my-pictures/labels").mkdir()
    Path("my-pictures/labels/a.txt").write_text("0 0.25 0.5 0.4 0.9\n0 0.75 0.5 0.4 0.9")
    for camera, name in enumerate(("door", "hall")):
        walks = [Walk(person, 0, 1, 100 * person, 100 * person + 50) for person in range(4)]
        film(Path(f"{name}.mp4"), walks, [n / 5 for n in range(5)], camera)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python", "sh") and p.stem != "extending"], ids=lambda page: page.name
)
def test_the_examples_run(page, files, cli, encoder, monkeypatch):
    monkeypatch.setattr("reid_zoo.training.threshold.STAND_INS", 12)
    names, said = {}, []
    for needs, language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            program = compile(code, str(page), "exec")
            exec("" if needs else program, names)
        for arguments in commands(code) if language == "sh" else ():
            if not needs:
                said.append(cli(*shortened(arguments, encoder)))
            elif arguments[0] == "fit":
                assert arguments[2] in recipes()
            else:
                assert parser().parse_args(arguments).command
    assert len(names) > 2 or any(printed.out or printed.err for printed in said)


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
    for arguments in commands("".join(blocks(page, "sh"))):
        cli(*arguments)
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
