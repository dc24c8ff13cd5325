"""Judging a fit on rows that it has not seen, and setting its intervals by that."""
