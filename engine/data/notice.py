"""What is worth saying about data or a fit, short of refusing it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A warning: a stable code for programs, and what is wrong and what to try for people."""

    code: str
    message: str
