"""Print a pin for the lowest version of each package that Weir or one of its extras requires."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for listed in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in map(Requirement, listed):
        for bound in requirement.specifier:
            if bound.operator == ">=":
                print(f"{requirement.name}=={bound.version}")
