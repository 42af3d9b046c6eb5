"""Print the lower bounds of pyproject.toml as constraints for pip."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if not (bounded := re.match(r"([\w.-]+).*?[>=]=\s*([\w.]+)", requirement)):
        raise SystemExit(f"Give {requirement} a lower bound in pyproject.toml.")
    print("==".join(bounded.groups()))
