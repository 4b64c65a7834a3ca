"""Files in and out: the manifest, tables, one reader per format, and the cache."""
