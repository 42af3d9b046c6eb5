"""The `reid-zoo` command. Nothing heavy is imported until a command needs it."""

import gc
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence

from reid_zoo.cli.imports import import_file, without_imports
from reid_zoo.cli.parser import TRAINING, parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logging.getLogger("reid_zoo").handlers = [logging.StreamHandler()]
    logging.getLogger("reid_zoo").setLevel(logging.INFO)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages: torch spends less time in page faults
    gc.set_threshold(100_000)  # importing torch makes a million objects that all stay, and Python would comb them often
    try:
        arguments, files = without_imports(arguments)
        for file in files:
            import_file(file)
        if arguments and arguments[0] in TRAINING:
            pkgutil.resolve_name("reid_zoo.cli.training:run")(arguments, files)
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
