"""What pyproject.toml allows, and what constraints.txt holds."""

import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def requirements(*extras):
    return list(map(Requirement, chain(PROJECT["dependencies"], *(EXTRAS[extra] for extra in extras))))


def pinned(text):
    assert [line for line in text.splitlines() if not re.fullmatch(r"[\w.-]+==\d[\w.]*", line)] == []
    return {canonicalize_name(name): version for name, version in (line.split("==") for line in text.splitlines())}


def unmet(wanted, versions):
    found = [(one, versions.get(canonicalize_name(one.name))) for one in wanted]
    return [str(one) for one, version in found if version is None or version not in one.specifier]


def test_the_constraints_are_names_and_versions_that_cover_what_make_installs():
    versions = pinned((ROOT / "constraints.txt").read_text())
    assert unmet(requirements("cluster", "dev", "onnx", "text", "video", "wandb"), versions) == [], (
        "Run `make constraints`."
    )
    assert "openvino" in versions


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"bench", "dev"}))
def test_what_users_install_is_capped(extra):
    assert [one.name for one in requirements(extra) if "<" not in str(one.specifier)] == []


def test_every_requirement_has_a_lower_bound_to_test(python):
    versions = pinned(python(ROOT / "scripts/lower_bounds.py"))
    assert unmet(requirements(*EXTRAS), versions) == []
    assert [one.name for one in requirements() if f">={versions[one.name]}" not in str(one.specifier)] == []
