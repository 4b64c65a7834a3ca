"""Stepwise selection among many columns of noise, beside scikit-learn's forward selection."""

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector

import onh_toolkit as onh


def cases():
    rng, labels = np.random.default_rng(0), np.arange(500) % 2
    for columns in (100, 600, 1000, 5000):
        table = pd.DataFrame(rng.normal(size=(500, columns))).add_prefix("column ")
        table.iloc[:, :5] += labels[:, None] / 2

        def ours(table=table):
            return onh.StepwiseClassifier().fit(table, labels)

        def theirs(table=table):
            steps = len(ours(table).features_)
            lda = LinearDiscriminantAnalysis()
            SequentialFeatureSelector(lda, n_features_to_select=steps, cv=2).fit(
                table.values, labels
            )

        peer = ("scikit-learn's forward selection", theirs) if columns == 100 else (None, None)
        yield f"stepwise, 500 eyes and {columns:,} columns", ours, *peer
