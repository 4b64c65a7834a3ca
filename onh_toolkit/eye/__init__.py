"""One eye: its scan, how it fared, what its measures mean, and where its disc lies."""
