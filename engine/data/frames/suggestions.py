"""Advice is tried before it is given: a suggestion is a whole set of options that has read the file."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engine.data.frames.errors import ReadError, Suggestion, TooLargeError
from engine.data.frames.options import ReadOptions
from engine.data.frames.reading import Doubt, Table

_MOST_TRIES, _MOST_CHANGES, _MOST_SUGGESTIONS = 30, 4, 6
_PATIENCE = 5  # seconds of processor time, after which one suggestion is enough
_SMALL_TABLE = 1 << 20  # cells; a larger file that reads is not read again for a warning's sake


def read_or_suggest(
    read: Callable[[ReadOptions], Table], options: ReadOptions, warnings: bool = True
) -> Table:
    """`read(options)`. Its refusal, and its `warnings`, keep only the suggestions that work."""
    trials, given = _Trials(read, options.name), options.model_dump(exclude_defaults=True, exclude={"name"})
    try:
        table = read(options)
    except TooLargeError as error:
        raise TooLargeError(str(error)) from None
    except ReadError as error:
        message, remedies = str(error), error.suggestions
    else:
        tried = warnings and table.series.values.size <= _SMALL_TABLE
        checked = (
            replace(each, suggestions=tuple(trials.working(each.suggestions if tried else (), given, 1)))
            if isinstance(each, Doubt)
            else each
            for each in table.warnings
        )
        return replace(table, warnings=tuple(checked))
    # Outside the handler, whose traceback holds the first reading's memory.
    found = list(trials.working(remedies, given, _MOST_CHANGES))
    advice = "".join(f" To {each.label}, set `{_spelt(each.options, given)}`." for each in found)
    raise ReadError(message + advice, *found)


@dataclass
class _Trials:
    read: Callable[[ReadOptions], Table]
    name: str | None
    seen: list[dict[str, Any]] = field(default_factory=list)
    found: int = 0
    started: float = field(default_factory=time.process_time)

    def working(
        self, remedies: Sequence[Suggestion], given: dict[str, Any], depth: int
    ) -> Iterator[Suggestion]:
        """A remedy that leads to another refusal is followed by that one's remedies."""
        for remedy in remedies if depth else ():
            tired = self.found and time.process_time() - self.started > _PATIENCE
            if tired or len(self.seen) == _MOST_TRIES or self.found == _MOST_SUGGESTIONS:
                return
            options = given | remedy.options
            if options == given or options in self.seen:
                continue
            self.seen.append(options)
            try:
                self.read(ReadOptions(**options, name=self.name))
            except ValueError as error:  # a refusal, or options that do not go together
                further = getattr(error, "suggestions", ())
            else:
                self.found += 1
                yield Suggestion(remedy.label, options)
                continue
            # A later change may add to a list, but never takes back an earlier one.
            settled = remedy.options.keys() - {"missing", "key"}
            further = [each for each in further if not settled & each.options.keys()]
            for each in self.working(further, options, depth - 1):
                yield replace(each, label=f"{remedy.label} and {each.label}")


def _spelt(options: dict[str, Any], given: dict[str, Any]) -> str:
    """What differs from the options given, in the manner of a query string."""
    pairs = [
        f"{name}={str(item).lower() if isinstance(item, bool) else item}"
        for name, value in options.items()
        if given.get(name) != value
        for item in (value if isinstance(value, list) else [value])
    ]
    return "&".join(pairs[:12]) + "&…" * (len(pairs) > 12)
