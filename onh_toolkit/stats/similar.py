"""The eyes that are most like a given one."""

import numpy as np
import pandas as pd

from onh_toolkit.errors import OnhError


def similar_eyes(
    features: pd.DataFrame, eyes: pd.DataFrame, id: str, count: int = 2
) -> pd.DataFrame:
    """Find the nearest normal and glaucoma eyes of other people.

    Parameters
    ----------
    features : DataFrame
        A row an eye.
    eyes : DataFrame
        Their label and patient.
    id : str
    count : int, default 2
        From each group.

    Returns
    -------
    DataFrame
        By id: label, patient and distance, the RMS difference in SDs of those other eyes.
    """
    own = features.loc[id].astype(float)
    if own.isna().any():
        raise OnhError("this eye could not be measured, so no eye can be called similar")
    eyes = eyes.loc[features.index]
    others = features[(eyes["patient"] != eyes.at[id, "patient"]) & (eyes["label"] >= 0)].dropna()
    gaps = (others - own) / others.std().replace(0, np.inf)
    distance = np.sqrt((gaps**2).mean(axis=1)).sort_values(kind="stable")
    ranked = eyes.loc[distance.index, ["label", "patient"]].assign(distance=distance)
    nearest = ranked.drop_duplicates(["label", "patient"]).groupby("label").head(count)
    return nearest.sort_values("label", kind="stable")
