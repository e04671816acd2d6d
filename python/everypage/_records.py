"""Records as Python values."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain
from typing import Any, Self

import msgspec

from everypage._engine import Engine, one_stream
from everypage._outcome import Report

# Few records exist at a time, so they stay in the processor's cache and never wake the garbage collector.
_PIECE_BYTES = 16_000
# The kind of frame in which the engine has found that a float holds each fraction.
_PLAIN = b"P"

_spell = msgspec.json.Encoder().encode


def _exact(text: str) -> float | Decimal:
    """A float if it reads back as the number came, and otherwise a Decimal."""
    number = float(text)
    # Every number of 15 digits that is far from the ends of the range reads back, and so does a float's shortest form.
    if (len(text) <= 16 and 1e-300 < abs(number) < 1e300) or _spell(number) == text.encode():
        return number
    whole = Decimal(text)
    # C's `%.17g` prints more digits than a float needs.
    return number if whole in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else whole


def _pieces(engine: Engine, parse_float: Callable[[str], Any]) -> Generator[list[Any], None, None]:
    plain, hooked = msgspec.json.Decoder(), msgspec.json.Decoder(float_hook=parse_float)
    with closing(engine.frames()) as frames:
        for kind, room, size in frames:
            decoder = plain if parse_float is float or (parse_float is _exact and kind == _PLAIN) else hooked
            start, view = 0, memoryview(room)
            while start < size:
                end = room.find(b"\n", start + _PIECE_BYTES, size) + 1 or size
                try:
                    values = decoder.decode_lines(view[start:end])
                except msgspec.DecodeError:
                    # The lines are valid JSON, but msgspec refuses a lone surrogate, which is what a cut emoji leaves.
                    values = [json.loads(line, parse_float=parse_float) for line in room[start:end].splitlines()]
                try:
                    yield values
                finally:
                    # An iterator that was closed gives no more.
                    values.clear()
                start = end


class Records:
    """An iterator over a list's records. Closing or dropping it stops the run."""

    def __init__(self, engine: Engine, parse_float: Callable[[str], Any]) -> None:
        self._engine = engine
        self._pieces = _pieces(engine, parse_float)
        self._values = chain.from_iterable(self._pieces)

    def __iter__(self) -> Iterator[Any]:
        # With the chain itself, a loop runs no Python code of ours for each record.
        return self._values

    def __next__(self) -> Any:
        return next(self._values)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the run."""
        self._pieces.close()

    @property
    def report(self) -> Report | None:
        """The report, once the iterator has ended."""
        return self._engine.report


def records(url: str, *, parse_float: Callable[[str], Any] = _exact, **keys: Any) -> Records:
    """Iterates over the records of a list, in the server's order. The fetch runs only a little ahead of the loop.

    A fraction is a float, unless that would change its digits: then it is a Decimal. `parse_float=Decimal` or
    `parse_float=float` gives one type for all.

    The iterator raises JobError, Failed or Incomplete, after any records that were fetched.
    """
    return Records(Engine("records", one_stream("records", url, keys, ["output", "streams"])), parse_float)
