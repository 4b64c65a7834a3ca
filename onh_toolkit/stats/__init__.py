"""Cohort statistics. Folds, bootstraps and p-values all count people, not eyes."""
