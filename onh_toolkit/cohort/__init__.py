"""Many eyes: their table, people, dates, corrections and notes, and the one pass over them."""
