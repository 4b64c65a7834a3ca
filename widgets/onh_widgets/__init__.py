"""Jupyter panels for onh-toolkit."""
