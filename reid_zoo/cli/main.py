"""The `reid-zoo` command. Nothing heavy is imported until a command needs it."""

import argparse
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence

import reid_zoo
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

TRAINING = {
    "fit": "Train a recipe, and leave a checkpoint folder in the run's folder.",
    "validate": "Score a run on its held-back training people.",
    "test": "Score a run on the test people of its split.",
    "predict": "Embed the test images of a run's data.",
}
MODEL = "a name from `reid-zoo list`, a checkpoint folder or a .ckpt"


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logging.getLogger("reid_zoo").handlers = [logging.StreamHandler()]
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages: torch spends less time in page faults
    try:
        if arguments and arguments[0] in TRAINING:
            pkgutil.resolve_name("reid_zoo.cli.training:run")(arguments)
        else:
            options = vars(parser().parse_args(arguments))
            pkgutil.resolve_name(f"reid_zoo.cli.{options.pop('command')}")(**options)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if os.environ.get("REID_ZOO_DEBUG"):
            raise
        print(f"reid-zoo: error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="reid-zoo", description="A model zoo for person re-identification.")
    root.add_argument("--version", action="version", version=reid_zoo.__version__)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, function: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(command=function)
        return added

    listing = command("list", "listing:list_zoo", "Show the models and recipes.")
    listing.add_argument("--pretrained", action="store_true", help="only those with weights")
    _add_json(listing)

    embed = command("embed", "embedding:embed", "Write the embeddings of person crops to a file.")
    embed.add_argument("images", nargs="+", metavar="IMAGES", help="files and folders")
    embed.add_argument("-o", "--output", default="embeddings.npz", help="an .npz file (default: %(default)s)")
    _add_overwrite(embed)

    compare = command("compare", "embedding:compare", "Print the distance between two crops or tracks.")
    compare.add_argument("first", metavar="A", help="an image, or a folder of one person's frames")
    compare.add_argument("second", metavar="B", help="likewise")
    _add_json(compare)

    evaluate = command("evaluate", "evaluation:evaluate", "Score a model on a benchmark or on your own data.")
    evaluate.add_argument("models", nargs="+", metavar="MODEL", help=f"{MODEL}; or several, each fitted to one split")
    evaluate.add_argument("--data", required=True, help="a benchmark, such as market1501; or folder, tracks or table")
    evaluate.add_argument("--root", help="where the data is (default: $REID_ZOO_DATA/<benchmark>)")
    evaluate.add_argument("--test-fraction", type=float, help="share of your own people to test on; 1 takes all")
    evaluate.add_argument("--ap", choices=("step", "trapezoid"), default="step", help="default: %(default)s")
    evaluate.add_argument("--rerank", action="store_true", help="apply k-reciprocal re-ranking")
    evaluate.add_argument("--record", action="store_true", help="write the scores into the checkpoint and its card")
    _add_json(evaluate)

    keypoints = command("keypoints", "keypoints:keypoints", "Write the joints, yaw and mask of person crops to a file.")
    keypoints.add_argument("images", nargs="+", metavar="IMAGES", help="files and folders")
    keypoints.add_argument("-o", "--output", default="keypoints.npz", help="an .npz file (default: %(default)s)")
    keypoints.add_argument(
        "--estimator", default="pose", help="pose (default) or your own like it, blazepose or mmpose"
    )
    keypoints.add_argument("--weights", help="for blazepose, the mediapipe wheel; for mmpose, a checkpoint")
    keypoints.add_argument("--mmpose-model", default="human", help="an alias or config (default: %(default)s)")
    _add_overwrite(keypoints)

    for runs_a_model in (embed, compare):
        runs_a_model.add_argument("-m", "--model", default=DEFAULT_MODEL, help=f"{MODEL} (default: %(default)s)")
    for reads_images in (embed, compare, evaluate, keypoints):
        reads_images.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
        reads_images.add_argument("--precision", default="float32", help="float32 (default), bfloat16 or float16")
        reads_images.add_argument("--skip-unreadable", action="store_true", help="list bad images and go on")

    add = command("add", "adding:add", "Put a trained model in your zoo, so that it loads by name.")
    add.add_argument("source", metavar="CHECKPOINT", help="a run's folder, a checkpoint folder or a .ckpt")
    add.add_argument("--name", help="by default, the name that fit gave it")
    _add_overwrite(add)

    for name, summary in TRAINING.items():
        commands.add_parser(name, help=summary)
    return root


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")


def _add_overwrite(command: argparse.ArgumentParser) -> None:
    command.add_argument("--overwrite", action="store_true", help="replace what is there")
