"""Synthetic eyes, and public data fetched by its DOI."""

from onh_toolkit.datasets.synthetic import demo_cohort, synthetic_eye, synthetic_series

__all__ = ["demo_cohort", "synthetic_eye", "synthetic_series"]
