"""The second paper: wavelet packet, kernel PCA, Gaussian process and healthy reference."""
