"""Get going in a fresh clone, with nothing but Python 3.11 or newer.

    python start.py lab     opens the notebooks
    python start.py test    runs the tests

The first run makes .venv and installs into it. Any other `onh` command works too, and further
arguments are passed on.
"""

import compileall
import os
import subprocess
import sys
import venv
from pathlib import Path

TOP = Path(__file__).resolve().parent
VENV = TOP / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra):
    """Install once, and again whenever the dependencies may have changed."""
    stamp, wanted = VENV / f"installed-{extra}", (TOP / "pyproject.toml").read_bytes()
    if PYTHON.exists() and stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {VENV}, which takes a few minutes the first time.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "-e", f".[{extra}]"]
    if subprocess.call(pip, cwd=TOP):
        sys.exit("The installation failed: pip gives the cause above.")
    for package in ("onh_toolkit", "widgets"):  # as pip does for all but an editable install
        compileall.compile_dir(TOP / package, quiet=1)
    stamp.write_bytes(wanted)


def main(command="--help", *rest):
    if command in ("-h", "--help"):
        return print(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything checks it)
        sys.exit(f"onh-toolkit needs Python 3.11 or newer, but this is {sys.version.split()[0]}.")
    install("dev" if command == "test" else "devices")
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', '')}"
    # Before 3.13, Python on Windows misreads an editable install's path if it has an accent.
    os.environ["PYTHONPATH"] = f"{TOP}{os.pathsep}{TOP / 'widgets'}"
    module = ["onh_toolkit", command]
    if command == "test":  # pytest shares out the cores, so no test need start threads or workers
        module = ["pytest", "-n", "logical", "--maxprocesses", "4"]
        os.environ |= {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
    if command in ("lab", "test"):
        os.chdir(TOP)
    arguments = [str(PYTHON), "-m", *module, *rest]
    if os.name != "nt":
        os.execv(PYTHON, arguments)  # so that Ctrl-C reaches it alone
    return subprocess.call(arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
