"""Warm, killable child processes: all heavy work runs in one, under limits on time and memory."""
