"""The front door: what users pass, checked once and put in the engine's terms."""
