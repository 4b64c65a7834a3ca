"""The optic disc: its centre, its outline and the stereometry inside it."""
