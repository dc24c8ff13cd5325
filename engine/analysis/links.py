"""The records of a tested network. Nothing here loads a kernel."""

from dataclasses import dataclass

from engine.result import Notice


@dataclass(frozen=True)
class Span:
    """A stretch of steps in which a coupling acts, with one weight."""

    start: int  # the first step t on whose way to t + 1 it acts
    end: int  # the last
    weight: float
    lower: float
    upper: float
    time: str | float | None = None  # the stamp of `start`
    end_time: str | float | None = None


@dataclass(frozen=True, kw_only=True)
class Link:
    """`from_` is `from` in JSON."""

    from_: str
    to: str
    weight: float  # unshrunk, in the data's units; that of the clearest span, where it changes
    lower: float
    upper: float
    p: float  # of no effect at any lag or time
    q: float  # the least false discovery rate at which the pair is listed
    lag: int  # the clearest, which `weight` is of
    spans: tuple[Span, ...]
    strength: float  # |weight| in spreads, which make pairs comparable
    stability: float | None = None  # em: the share of refits that keep the entry of A, with its sign


@dataclass(frozen=True, kw_only=True)
class Network:
    items: tuple[Link, ...]  # the strongest first
    tested: int  # pairs
    fdr: float
    level: float
    sample: str  # what the errors count as independent, in words
    warnings: tuple[Notice, ...]
