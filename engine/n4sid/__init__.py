"""Subspace identification of input-output systems."""
