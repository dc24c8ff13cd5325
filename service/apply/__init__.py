"""Putting a stored fit to work: what a request may ask, and the calls that a worker makes for it."""
