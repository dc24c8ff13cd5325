"""Filters and smoothers, shared by every fit, score and forecast."""
