"""From B-scans to the retina's surfaces, Bruch's membrane opening and the rim's width."""
