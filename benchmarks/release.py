"""`onh analyse nyu-oct` from an empty cache, beside an earlier commit's, on all and 350 eyes:

python benchmarks/release.py NYU_OCT_FOLDER [COMMIT]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
RELEASE = "bcb77a4"  # version 0.2.0


def seconds(code, root, folder):
    command = [sys.executable, "-m", "onh_toolkit", "analyse", "nyu-oct", "--root", root]
    environment = os.environ | {"PYTHONPATH": str(code), "ONH_CACHE": tempfile.mkdtemp(dir=folder)}
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    root, commit = Path(sys.argv[1]).resolve(), (sys.argv[2:] or [RELEASE])[0]
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder, "earlier")
        subprocess.run(["git", "clone", "--quiet", TOP, earlier], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=earlier, check=True)
        cubes, part = sorted(root.glob("*.npy")), Path(folder, "part")
        part.mkdir()
        for cube in random.Random(0).sample(cubes, 350):
            (part / cube.name).symlink_to(cube)
        for eyes, each in {len(cubes): root, 350: part}.items():
            now, before = seconds(TOP, each, folder), seconds(earlier, each, folder)
            print(f"{eyes} eyes: {now:.1f} s; at {commit}, {before:.1f} s; {before / now:.2f}x")
