"""Finding a start when none is given, or when the one given fails."""
