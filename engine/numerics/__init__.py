"""Solvers, filters and kernels that know nothing of options or results."""
