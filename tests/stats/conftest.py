import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def simulate():
    """Makes a table of eyes. Fellow eyes are alike; cup is higher in glaucoma and rim lower."""

    def make(people=120, seed=0, eyes=2):
        rng = np.random.default_rng(seed)
        person = np.repeat(np.arange(people), eyes)
        label = person % 2

        def alike():
            return 0.8 * rng.normal(size=people)[person] + 0.6 * rng.normal(size=len(person))

        table = pd.DataFrame({"patient": [f"p{n:04}" for n in person], "label": label})
        table = table.assign(cup=alike() + 1.5 * label, rim=alike() - label, noise=alike())
        table["age"] = rng.normal(60, 10, people)[person]
        table["score"] = 1 / (1 + np.exp(-1.5 * (table["cup"] - 0.75)))  # the true posterior
        return table.set_axis([f"e{n:05}" for n in table.index])

    return make
