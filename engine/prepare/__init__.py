"""What is done to data before any family sees them, and how it is undone."""

from engine.prepare.prepared import Prepared, prepare

__all__ = ["Prepared", "prepare"]
