"""pyproject.toml declares what the source imports, so that nothing is installed by luck."""

import ast
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = CONFIG["project"]["optional-dependencies"]
REQUIRED = [
    *map(Requirement, CONFIG["project"]["dependencies"]),
    *(Requirement(line) for extra in EXTRAS.keys() - {"dev"} for line in EXTRAS[extra]),
]


def imported_modules():
    for folder in CONFIG["tool"]["setuptools"]["package-dir"].values():
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield from (f"{node.module}.{alias.name}" for alias in node.names)


def installed_modules():
    """Each module's distribution. A top-level name would not do: many share `opentelemetry`."""
    modules = {}
    for distribution in distributions():
        name = canonicalize_name(distribution.name)
        for file in distribution.files or ():
            if file.suffix in (".py", ".so", ".pyd"):
                module = ".".join([*file.parent.parts, file.name.partition(".")[0]])
                modules[module.removesuffix(".__init__")] = name
    return modules


@pytest.mark.slow
def test_every_distribution_that_the_source_imports_is_declared():
    installed = installed_modules()

    def distribution_of(module):
        package = module.rpartition(".")[0]
        return installed.get(module) or (distribution_of(package) if package else module)

    ours = {"weir", *sys.stdlib_module_names}
    used = {distribution_of(name) for name in imported_modules() if name.split(".")[0] not in ours}
    assert "opentelemetry-sdk" in used
    assert used - {canonicalize_name(requirement.name) for requirement in REQUIRED} == set()


def test_every_requirement_has_a_floor():
    floored = {r.name for r in REQUIRED if any(bound.operator == ">=" for bound in r.specifier)}
    assert {requirement.name for requirement in REQUIRED} - floored == set()
