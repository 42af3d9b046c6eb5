"""The commands and their options. Each names the function that it runs, which is imported only then."""

import re
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NoReturn

import reid_zoo
from reid_zoo.zoo.catalogue import DEFAULT_DETECTOR, DEFAULT_MODEL

TRAINING = {
    "fit": "Train a recipe, and leave a checkpoint folder in the run's folder.",
    "validate": "Score a run on its held-back training people.",
    "test": "Score a run on the test people of its split.",
    "predict": "Embed the test images of a run's data.",
}
MODEL = "a name from `reid-zoo list`, a checkpoint folder, a .ckpt or hf://org/name"
RECIPE_OPTION = re.compile(r"--(model|data|trainer)\.")

NewCommand = Callable[[str, str, str], ArgumentParser]


class BriefParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"reid-zoo: error: {message}. See `{self.prog} --help`.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command with `options` gets a recipe's dotted options there, each as one word."""
        if self.get_default("options") is None:
            return super().parse_known_args(args, namespace)
        words, rest, options = iter(args), [], []
        for word in words:
            if RECIPE_OPTION.match(word):
                options.append(word if "=" in word else f"{word}={next(words, '')}")
            else:
                rest.append(word)
        found, unknown = super().parse_known_args(rest, namespace)
        found.options = options
        return found, unknown


def parser() -> ArgumentParser:
    root = BriefParser(prog="reid-zoo", description="A model zoo for person re-identification.")
    root.add_argument("--version", action="version", version=reid_zoo.__version__)
    root.add_argument(
        "--import", default=SUPPRESS, metavar="FILE", help="with any command: first run a Python file of yours"
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(command=module if ":" in module else f"{module}:{name}")
        return added

    for group in (_tracking, _matching, _measuring, _sharing):
        group(command)
    for name, summary in TRAINING.items():
        commands.add_parser(name, help=summary)
    return root


def _tracking(command: NewCommand) -> None:
    track = command("track", "tracking", "Follow people through videos and across cameras.")
    track.add_argument("videos", nargs="+", metavar="[CAMERA=]VIDEO", help="files or folders of frames")
    _add_output(track, "tracks", "a folder")
    track.add_argument("--append", action="store_true", help="add them to the site in that folder")
    track.add_argument("--start", nargs="+", metavar="TIME", help="such as 2027-01-04T08:00; one for all, or one each")
    track.add_argument("--detections", nargs="+", metavar="FILE", help="your own boxes, a MOTChallenge file a video")
    track.add_argument("--frame-rate", type=float, help="of folders of frames (default: their seqinfo.ini's, or 25)")
    track.add_argument("--gallery", metavar="FILE", help="a saved gallery, whose names people may get")
    track.add_argument("--save-crops", action="store_true", help="also write up to 12 crops of each tracklet")
    track.add_argument("--save-videos", action="store_true", help="also write each video with its boxes drawn in")
    track.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers take a video each")

    watch = command("watch", "tracking", "Follow live streams into a site, and print each arrival as JSON.")
    watch.add_argument("sources", nargs="+", metavar="[CAMERA=]SOURCE", help="rtsp://, http:// or a webcam's number")
    watch.add_argument("-o", "--output", required=True, help="a site's folder, or a new one")
    watch.add_argument("--keep-days", type=float, metavar="N", help="forget whatever is older")

    for follows in (track, watch):
        follows.add_argument("--detector", help=f"of the zoo or the Hub (default: {DEFAULT_DETECTOR})")
        follows.add_argument("--min-score", type=float, metavar="S", help="of a box (default: by the detector or file)")
        follows.add_argument("--fps", type=float, default=5, help="frames a second to look at (default: %(default)s)")
        follows.add_argument("-m", "--model", help=f"{MODEL} (default: the site's or gallery's, or {DEFAULT_MODEL})")
        _add_device(follows)

    people = command("people", "people", "List, correct, forget or export the people of a site.")
    people.add_argument("folder", metavar="FOLDER", help="as `track` or `watch` wrote it")
    _add_json(people)
    actions = people.add_subparsers(title="actions", dest="action", metavar="ACTION")

    def action(name: str, summary: str, *numbers: str) -> ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        for number in numbers:
            added.add_argument(number, type=int, metavar="PERSON")
        return added

    action("merge", "Two numbers are one person, who keeps the older.", "first", "second")
    split = action("split", "Some of a person's tracklets show somebody else.", "person")
    split.add_argument("tracklets", type=int, nargs="+", metavar="TRACKLET")
    action("name", "Give a person a name; an empty one takes it away.", "person").add_argument("name", metavar="NAME")
    ignore = action("ignore", "Leave out a poster or a dummy, now and from now on.", "person")
    ignore.add_argument("--undo", dest="ignored", action="store_false", help="take them in again")
    forget = action("forget", "Erase a person, or everything before a time.")
    forget.add_argument("person", type=int, nargs="?", metavar="PERSON")
    forget.add_argument("--before", metavar="TIME", help="such as 2027-01-01")
    export = action("export", "Write crops and their label table, for `fit` and `evaluate`.")
    export.add_argument("destination", metavar="DEST", help="a folder")
    _add_overwrite(export)
    action("rebuild", "Move the site to another model.").add_argument("model", metavar="MODEL", help=MODEL)
    write = action("write", "Write the text files and the page again.")
    write.add_argument("--save-crops", dest="crops", action="store_true", help="and the crops that are missing")
    write.add_argument("--save-videos", dest="videos", action="store_true", help="and the videos that are missing")


def _matching(command: NewCommand) -> None:
    search = command("search", "searching", "Find people among crops, in a site or in a video, and write a page.")
    search.usage = "%(prog)s [options] (QUERY | --text DESCRIPTION) WHERE"
    search.add_argument("query", metavar="QUERY", help="a crop, a photo or a folder of them; or a person's number")
    where = search.add_argument("where", metavar="WHERE", help="a folder of crops, a saved gallery, a site or a video")
    where.required = False  # with --text there is one word; nargs="?" would allow no option between the two
    search.add_argument("--text", action="append", metavar="DESCRIPTION", help="of clothes and carried things")
    search.add_argument("-k", "--top", type=int, default=10, help="results a query (default: %(default)s)")
    search.add_argument("--track", action="store_true", help="the query's images are the frames of one track")
    search.add_argument("--save-gallery", metavar="FILE", help="keep the gallery's embeddings for later searches")
    _add_heat_maps(search)
    _add_output(search, "search.html", "an .html file")
    _add_json(search)

    embed = command("embed", "embedding", "Write the embeddings of person crops to a file.")
    embed.add_argument("images", nargs="+", metavar="IMAGES", help="files and folders")
    _add_output(embed, "embeddings.npz", "an .npz file")

    compare = command("compare", "embedding", "Print the distance between two crops or tracks.")
    compare.add_argument("first", metavar="A", help="an image, or a folder of one person's frames")
    compare.add_argument("second", metavar="B", help="likewise")
    compare.add_argument("--cameras", nargs=2, metavar=("A", "B"), help="for an adapted model, where each was taken")
    _add_json(compare)

    adapt = command("adapt", "adapting", "Fit a model to your cameras, without labels.")
    adapt.add_argument("folder", metavar="FOLDER", help="a site, or <camera>/[<track>/]<crops>")
    _add_output(adapt, None, "a checkpoint folder (default: <name>-adapted)")

    calibrate = command("calibrate", "adapting", "Set a model's threshold from labelled people.")
    calibrate.add_argument(
        "--data", nargs="+", default=["folder"], help="folder (default), tracks, table or benchmarks"
    )
    calibrate.add_argument("--root", help="where the data is (default: $REID_ZOO_DATA/<benchmark>)")
    _add_output(calibrate, None, "a checkpoint folder (default: <name>-calibrated)")

    for decides in (search, compare):
        decides.add_argument(
            "--false-accepts",
            type=float,
            default=0.01,
            metavar="RATE",
            help="share of strangers (default: %(default)s)",
        )
    for told_cameras in (search, embed):
        told_cameras.add_argument(
            "--camera", help="for an adapted model (default: the first folder below the one given)"
        )
    for runs_a_model in (search, embed, compare, adapt, calibrate):
        runs_a_model.add_argument("-m", "--model", default=DEFAULT_MODEL, help=f"{MODEL} (default: {DEFAULT_MODEL})")
        _add_reading(runs_a_model)
    search.set_defaults(model=None)  # a saved gallery finds its own


def _measuring(command: NewCommand) -> None:
    evaluate = command("evaluate", "evaluation", "Score models on benchmarks or on your own data.")
    evaluate.add_argument("models", nargs="+", metavar="MODEL", help=f"{MODEL}; or a recipe's .yaml file")
    evaluate.epilog = "A recipe is fitted to each split. Change it as for `fit`, such as with --model.colour_space rgb."
    evaluate.set_defaults(options=[])
    evaluate.add_argument(
        "--data", nargs="+", required=True, help="benchmarks, such as market1501; or folder, tracks or table"
    )
    evaluate.add_argument("--root", help="where the data is (default: $REID_ZOO_DATA/<benchmark>)")
    evaluate.add_argument("--test-fraction", type=float, help="share of your own people to test on; 1 takes all")
    evaluate.add_argument("--ap", choices=("step", "trapezoid"), default="step", help="default: %(default)s")
    evaluate.add_argument("--rerank", action="store_true", help="apply k-reciprocal re-ranking")
    evaluate.add_argument("--record", action="store_true", help="write the scores into the checkpoint and its card")
    evaluate.add_argument(
        "--report",
        dest="page",
        nargs="?",
        const="report.html",
        metavar="FILE",
        help="write a page (default: %(const)s)",
    )
    _add_heat_maps(evaluate)
    _add_overwrite(evaluate)
    _add_json(evaluate)
    _add_reading(evaluate)

    keypoints = command("keypoints", "keypoints", "Write the joints, yaw and mask of person crops to a file.")
    keypoints.add_argument("images", nargs="+", metavar="IMAGES", help="files and folders")
    keypoints.add_argument("--estimator", default="pose", help="pose (default), a pose checkpoint, blazepose or mmpose")
    keypoints.add_argument("--weights", help="for blazepose, the mediapipe wheel; for mmpose, a checkpoint")
    keypoints.add_argument("--mmpose-model", default="human", help="an alias or a config (default: %(default)s)")
    _add_output(keypoints, "keypoints.npz", "an .npz file")
    _add_reading(keypoints)


def _sharing(command: NewCommand) -> None:
    listing = command("list", "listing:list_zoo", "Show the models and recipes.")
    listing.add_argument("--pretrained", action="store_true", help="only those that are ready to use")
    _add_json(listing)

    add = command("add", "adding", "Put a trained model in your zoo, so that it loads by name.")
    add.add_argument("source", metavar="CHECKPOINT", help="a run, a checkpoint, an .onnx or an OpenVINO .xml")
    add.add_argument("--name", help="by default, the name that fit gave it")
    outside = add.add_argument_group("what an .onnx or .xml file takes")
    outside.add_argument("--input-size", nargs=2, type=int, metavar=("H", "W"), help="height and width")
    for option in ("--mean", "--std"):
        outside.add_argument(option, nargs="+", type=number, help="one or three, for pixels in [0, 1]; such as 1/255")
    outside.add_argument("--color", choices=("rgb", "bgr"), help="its channel order (default: rgb)")
    outside.add_argument("--terms", help="its licence and training data, for its card and its students'")
    _add_overwrite(add)

    cache = command("cache", "caching", "Show the size of the cache of decoded images and detected boxes.")
    cache.add_argument("--clear", action="store_true", help="delete them; the next run makes again what it needs")

    download = command("download", "sharing", "Put a model of the Hugging Face Hub in your zoo.")
    download.add_argument("source", metavar="REPOSITORY", help="org/name[@revision], or a name in $REID_ZOO_HUB")
    download.add_argument("--name", help="by default, the repository's")
    _add_overwrite(download)

    push = command("push", "sharing", "Upload a model to the Hugging Face Hub.")
    push.add_argument("model", metavar="MODEL", help=MODEL)
    push.add_argument("repository", nargs="?", metavar="REPOSITORY", help="org/name (default: $REID_ZOO_HUB/<name>)")
    push.add_argument("--public", action="store_true", help="let everybody download it")
    _add_overwrite(push)

    export = command("export", "sharing", "Write a deep model as one ONNX file, and check it.")
    export.add_argument("model", metavar="MODEL", help=MODEL)
    export.add_argument("--camera", help="of an adapted model (default: the whole site)")
    export.add_argument("--precision", choices=("float32", "int8"), default="float32", help="default: %(default)s")
    export.add_argument(
        "--for",
        dest="target",
        choices=("ultralytics", "boxmot"),
        help="take float32 of one size, as that tracker gives",
    )
    export.add_argument("--check-on", metavar="IMAGES", help="crops of people (default: rendered ones)")
    _add_output(export, None, "an .onnx file (default: <name>[-<camera>][-<tracker>][-int8].onnx)")


def number(text: str) -> float:
    try:
        return float(Fraction(text))
    except ZeroDivisionError as error:
        raise ValueError(text) from error


def _add_device(command: ArgumentParser) -> None:
    command.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    command.add_argument("--precision", default="auto", help="auto (default), float32, bfloat16, float16 or int8")


def _add_reading(command: ArgumentParser) -> None:
    _add_device(command)
    command.add_argument("--skip-unreadable", action="store_true", help="list bad images and go on")


def _add_output(command: ArgumentParser, default: str | None, kind: str) -> None:
    command.add_argument("-o", "--output", default=default, help=f"{kind} (default: {default})" if default else kind)
    _add_overwrite(command)


def _add_heat_maps(command: ArgumentParser) -> None:
    command.add_argument("--heat-maps", action="store_true", help="show on the page what decides each match")


def _add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def _add_overwrite(command: ArgumentParser) -> None:
    command.add_argument("--overwrite", action="store_true", help="replace what is there")
