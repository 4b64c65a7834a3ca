import tomllib
from pathlib import Path

import yaml

TOP = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((TOP / "pyproject.toml").read_text("utf-8"))


def test_the_conda_environment_has_the_packages_dependencies():
    project = PYPROJECT["project"]
    conda = yaml.safe_load((TOP / "environment.yml").read_text("utf-8"))["dependencies"]
    conda = [str(each).replace("python-kaleido", "kaleido") for each in conda]
    assert conda[:-2] == [f"python{project['requires-python']}", *project["dependencies"]]


def test_the_wheel_holds_every_numbered_notebook():
    included = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    notebooks = [f"notebooks/{path.name}" for path in TOP.glob("notebooks/[0-9]*.ipynb")]
    assert included == {name: f"onh_toolkit/{name}" for name in [*notebooks, "data_manifest.yaml"]}
