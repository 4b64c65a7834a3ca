"""The papers' figures. Pairs are (mean, SD); lengths mm.

Swindale, Stjepanovic, Chin and Mikelberg (2000), IOVS 41:1730-1742: 100 normal eyes and 100
with glaucoma. Zhu, Poostchi, Vernon and Crabb (2014), Biomedical Optics Express: `SAS`.
"""

import numpy as np
import pandas as pd

from onh_toolkit.eye.measures import describe

GRADES = {0: "within limits", 1: "borderline", 2: "outside limits"}
DIAGNOSES = {0: "normal", 1: "glaucoma"}
GROUPS = DIAGNOSES | {-1: "undiagnosed"}


def label(column: str, unit: bool = True) -> str:
    """Give a column's name for people.

    Parameters
    ----------
    column : str
        A heading that is not one of ours stays as it is.
    unit : bool, default True
        Add the unit in brackets.

    Returns
    -------
    str

    Examples
    --------
    >>> label("r0")
    'Cup radius r0 (mm)'
    """
    return describe(column).title(unit)


# r_age is the correlation with age in the normal group.
MEASURES = pd.DataFrame.from_dict(
    {
        "c": (0.193, 0.091, 0.051, 0.053, -1.97, 0.16),
        "d": (0.045, 0.075, -0.049, 0.046, -1.55, 0.23),
        "a": (-0.093, 0.130, 0.018, 0.097, 0.98, 0.002),
        "f": (0.076, 0.021, 0.092, 0.024, 0.71, -0.061),
        "r0": (0.444, 0.142, 0.547, 0.154, 0.70, -0.064),
        "zm": (0.621, 0.249, 0.739, 0.222, 0.50, -0.372),
        "b": (0.008, 0.072, -0.010, 0.068, -0.26, 0.005),
        "s": (0.116, 0.059, 0.107, 0.055, -0.16, -0.163),
        "z0": (0.982, 0.312, 1.028, 0.339, 0.14, 0.209),
        "grT": (8.39, 0.58, 9.06, 0.47, 1.28, -0.15),
        "gr": (9.35, 0.49, 9.90, 0.40, 1.23, -0.18),
        "grN": (8.85, 0.48, 9.31, 0.38, 1.06, -0.17),
        "fR": (0.107, 0.038, 0.147, 0.048, 0.93, -0.20),
        "fp": (0.137, 0.047, 0.178, 0.054, 0.81, -0.29),
        "z500": (0.702, 0.247, 0.878, 0.250, 0.71, -0.31),
    },
    orient="index",
    columns=["normal_mean", "normal_sd", "glaucoma_mean", "glaucoma_sd", "d_prime", "r_age"],
)
ZM_SLOPE_PER_YEAR = -0.0068
PIXEL_MM = 2.9 / 256
CUPLESS_FP = 0.075  # the paper proposes that an image with a lower fp has no cup
SUBJECTS: dict[str, dict[str, tuple[float, float]]] = {
    "age": {"normal": (53, 14), "glaucoma": (61, 13)},
    "md": {"normal": (0.3, 1.6), "glaucoma": (-4.9, 2.7)},
    "mphsd": {"normal": (0.024, 0.008), "glaucoma": (0.029, 0.010)},
}

# Both groups together.
POOLED = pd.DataFrame(
    {
        "r_md": [-0.29, -0.20, 0.55, 0.48, -0.46, -0.27, -0.26],
        "r_disc_area": [0.52, 0.52, -0.34, -0.30, 0.51, 0.37, 0.54],
        "roc_area": [0.69, 0.69, 0.93, 0.86, 0.82, 0.76, 0.73],
    },
    index=["r0", "z500", "c", "d", "grT", "fR", "fp"],
)
_below_diagonal = np.zeros((7, 7))
_below_diagonal[np.tril_indices(7, -1)] = [
    *[0.32],
    *[-0.44, -0.32],
    *[-0.28, -0.39, 0.84],
    *[0.51, 0.78, -0.55, -0.55],
    *[0.33, 0.82, -0.34, -0.44, 0.68],
    *[0.44, 0.94, -0.38, -0.45, 0.77, 0.83],
]
CORRELATIONS = pd.DataFrame(
    _below_diagonal + _below_diagonal.T + np.eye(7), POOLED.index, POOLED.index
)

BAYES = {"specificity": 0.89, "sensitivity": 0.88, "leave_one_out_accuracy": 0.86}
STEPWISE = {"accuracy": 0.84, "leave_one_out_accuracy": 0.835}
# Indexed by the lower edge of max(P, 1 - P), in tenths.
BANDS = pd.DataFrame(
    {"cases": [6, 21, 25, 25, 123], "mistakes": [2, 8, 7, 1, 5]}, index=[0.5, 0.6, 0.7, 0.8, 0.9]
)
DISC_AREA = {"false_positives": (3.07, 0.570), "true_negatives": (2.335, 0.578)}

# (median, 95% low, 95% high) on 806 healthy eyes and 82 with glaucoma.
SAS = {
    "sas": {
        "auc": (0.89, 0.83, 0.93),
        "partial_auc": (0.59, 0.50, 0.68),
        "sensitivity": (0.77, 0.73, 0.83),
    },
    "gps": {
        "auc": (0.80, 0.75, 0.87),
        "partial_auc": (0.42, 0.32, 0.51),
        "sensitivity": (0.61, 0.55, 0.66),
    },
    "mra": {"sensitivity": (0.65, 0.61, 0.69)},
    "sas - gps": {"auc": (0.10, 0.05, 0.16), "partial_auc": (0.16, 0.09, 0.20)},
}
