"""One eye over time: its scans registered, and its change mapped and tested."""
