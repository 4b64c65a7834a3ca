"""Files in and out: the manifest, tables, one reader per format, models and results."""
