import tomllib
from pathlib import Path

import yaml

TOP = Path(__file__).parents[1]


def test_the_conda_environment_has_the_packages_dependencies():
    project = tomllib.loads((TOP / "pyproject.toml").read_text("utf-8"))["project"]
    conda = yaml.safe_load((TOP / "environment.yml").read_text("utf-8"))["dependencies"]
    assert conda[:-2] == [f"python{project['requires-python']}", *project["dependencies"]]
