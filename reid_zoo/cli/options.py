"""The training commands' options, before and after LightningCLI parses them."""

import json
import re
from itertools import pairwise
from pathlib import Path

import yaml

from reid_zoo.cli.imports import beside, files_of, import_file
from reid_zoo.data.benchmarks import benchmark_class
from reid_zoo.storage.checkpoint import lightning_state
from reid_zoo.zoo.catalogue import recipe_file

NAMED = re.compile(r"--(config|data|data\.sets\+|ckpt_path|imports)=")
BOILERPLATE = re.compile(
    r"Parser key|Does not validate|Subtypes:|Errors:|Problem with given|Given value|Expected a path|.*'NoneType'>$"
)
CONFIG = ("--config", "-c")


def with_names_resolved(arguments: list[str], imported: list[Path]) -> list[str]:
    """Run the user's files, let --config take a recipe's name and --data a benchmark's, and check --ckpt_path."""
    words = [word for given in arguments for word in (given.split("=", 1) if NAMED.match(given) else [given])]
    pairs = list(pairwise(["", *words]))
    files = [*imported, *(file.absolute() for option, word in pairs for file in named_files(option, word))]
    for file in files:
        import_file(file)
    # Given whole, they reach DDP's other processes, and the config.yaml from which a run is resumed.
    listed = [f"--imports={json.dumps(list(dict.fromkeys(map(str, files))))}"] if files else []
    return [*(_resolved(option, word) for option, word in pairs), *listed]


def explained(error: Exception) -> str:
    """The one line that matters of a report of jsonargparse. Any other error keeps its text."""
    text = str(error)
    if not text.startswith(("Parser key", "Does not validate")):
        return text
    lines = [line.strip().removeprefix("- ") for line in text.splitlines()]
    causes = [line for line in lines if line and not BOILERPLATE.match(line)]
    keys, given = re.findall(r'Parser key "(.+)"', text), re.findall(r"Given value: (?!\w+\(|[{\[])(.+)", text)
    where = f"--{'.'.join(keys)}{''.join(f' {value}' for value in given[:1])}: " if keys else ""
    return where + re.sub(r"<class '(.+?)'>|typing\.", r"\1", causes[0] if causes else lines[-1])


def named_files(option: str, word: str) -> list[Path]:
    try:
        if option in CONFIG and Path(word).is_file():
            return list(files_of(yaml.safe_load(Path(word).read_bytes()), Path(word).parent))
        if option == "--imports":
            return list(files_of({"imports": yaml.safe_load(word)}, Path()))
    except yaml.YAMLError as error:
        raise ValueError(f"{word} is not valid YAML: {' '.join(str(error).split())}") from error
    return list(beside(word, Path()))


def _resolved(option: str, word: str) -> str:
    if option in CONFIG and not Path(word).is_file():
        return str(recipe_file(word.removeprefix("configs/").removesuffix(".yaml")))
    if option in ("--data", "--data.sets+") and re.fullmatch(r"[a-z\d_-]+", word):  # class paths and files have a dot
        benchmark = benchmark_class(word)
        return f"{benchmark.__module__}.{benchmark.__name__}"
    if option == "--ckpt_path" and Path(word).exists():
        lightning_state(Path(word))  # Lightning would meet a bad file with a traceback
    return word
