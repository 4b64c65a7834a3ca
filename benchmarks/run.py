"""Time everything beside its peer: python benchmarks/run.py [PART ...]

Each part is a file here whose `cases()` yields (name, ours, the peer's name, the peer).
A time is the best of up to five runs, ours and the peer's in turn.
"""

import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

PARTS = [
    "surface",
    "sas",
    "disc",
    "oct",
    "change",
    "stats",
    "stepwise",
    "files",
    "commands",
    "panels",
]


def best_times(*functions):
    rounds, began = [], time.perf_counter()
    while len(rounds) < 5 and time.perf_counter() - began < 4:
        rounds.append([seconds(function) for function in functions if function])
    return [min(times) for times in zip(*rounds, strict=True)]


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def shown(value):
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the peers are at their fastest so, as we are
    print("| step | ours | peer | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as os.environ["ONH_CACHE"]:
        for part in sys.argv[1:] or PARTS:
            cases = runpy.run_path(str(Path(__file__).with_name(f"{part}.py")))["cases"]
            for name, ours, peer_name, peer in cases():
                own, *other = best_times(ours, peer)
                beside = (
                    f"{peer_name}, {shown(other[0])} | {other[0] / own:.1f}x" if peer else " | "
                )
                print(f"| {name} | {shown(own)} | {beside} |", flush=True)
