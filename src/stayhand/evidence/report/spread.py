"""A set of durations, exact to the millisecond."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

import msgspec


class Spread:
    def __init__(self, parts: Iterable["Spread"] = ()) -> None:
        self._counts: Counter[int] = Counter()
        for part in parts:
            self._counts.update(part._counts)

    def add(self, microseconds: int) -> None:
        self._counts[microseconds // 1000] += 1

    def add_joined(self, milliseconds: str | None) -> None:
        if milliseconds:
            self._counts.update(msgspec.json.decode(f"[{milliseconds}]"))

    def __len__(self) -> int:
        return self._counts.total()

    def quantile(self, share: float) -> float | None:
        """In seconds, interpolated between neighbours. Never negative, even if a clock was set back."""
        if not self._counts:
            return None
        values = sorted(self._counts)
        ranks = list(accumulate(map(self._counts.__getitem__, values)))
        rank, beyond = divmod(share * (ranks[-1] - 1), 1)
        below, above = values[bisect_right(ranks, rank)], values[bisect_right(ranks, rank + (beyond > 0))]
        return max(below + (above - below) * beyond, 0) / 1000

    def median(self) -> float | None:
        return self.quantile(0.5)
