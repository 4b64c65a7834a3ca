import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from onh_toolkit.errors import OnhError
from onh_toolkit.stats.similar import similar_eyes


def test_the_nearest_eyes_are_other_peoples_whatever_the_units():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(60, 3)) * [1, 1000, 0.001]).rename(index=str)
    features.iloc[1] = features.iloc[0]  # the fellow eye is a perfect match
    people = np.arange(60) // 2
    eyes = pd.DataFrame({"patient": people, "label": people % 3 - 1}, features.index)
    eyes.loc[["0", "1"], "label"] = 1
    others = features[2:][eyes["label"][2:] >= 0]
    distances = pd.Series(
        cdist(features[:1], others, "seuclidean", V=others.var())[0], others.index
    )
    nearest = similar_eyes(features, eyes, "0", count=1)
    assert list(nearest.index) == list(distances.groupby(eyes["label"]).idxmin())
    features.iloc[0, 0] = np.nan
    with pytest.raises(OnhError, match="could not be measured"):
        similar_eyes(features, eyes, "0")
