"""The one penalised quadratic problem, and its solvers."""
