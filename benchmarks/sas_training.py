"""SAS's processor time for one fold of a report: python benchmarks/sas_training.py NYU_OCT_FOLDER

It uses only the first release's names, so that it can be run on that release for comparison.
"""

import sys
import time

import onh_toolkit as onh

VARIANTS = [None, ["depth", "reflectance"], ["depth"], ["reflectance"]]


def seconds(channels, scans, table):
    began = time.process_time()
    onh.SASClassifier(channels).fit(scans, table["label"], table["patient"])
    return time.process_time() - began


if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    fold = cohort.scans[:673], cohort.table[:673]
    seconds(None, *fold)  # prepares the images, which all folds share
    times = [min(seconds(channels, *fold) for _ in range(3)) for channels in VARIANTS]
    print(*(f"{each:.2f}" for each in times), f"in all {sum(times):.2f} s")
