"""Each command on the demo cohort, start-up included, with an empty cache and a full one."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from onh_toolkit.datasets import synthetic_eye


def cases():
    with tempfile.TemporaryDirectory() as folder:

        def onh(words, cached=False):
            def run():
                cache = Path(folder, "kept") if cached else tempfile.mkdtemp(dir=folder)
                subprocess.run(
                    [sys.executable, "-m", "onh_toolkit", *words.split()],
                    cwd=folder,
                    env=os.environ | {"ONH_CACHE": str(cache)},
                    capture_output=True,
                    check=True,
                )

            return run

        again = onh("analyse demo", cached=True)
        again()
        yield "onh analyse demo, again", again, "its first run", onh("analyse demo")
        for words in ("check demo", "train demo --out m", "score demo --model m --out s.csv"):
            yield f"onh {' '.join(words.split()[:2])}", onh(words), None, None
        scan, _ = synthetic_eye(shape=(384, 384))
        np.save(Path(folder, "eye.npy"), scan.depth)
        scales = f"--set pixel_mm={scan.pixel_mm} --set depth_mm=1"
        yield "onh case FILE", onh(f"case eye.npy --eye OD {scales}"), None, None
