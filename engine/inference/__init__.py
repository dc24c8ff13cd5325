"""Tests on plain arrays: which weights of an autoregression are real, and when they change."""
