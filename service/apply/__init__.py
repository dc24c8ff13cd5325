"""Putting a stored fit to work: the call that a worker makes for a row of `engine.ANALYSES`."""
