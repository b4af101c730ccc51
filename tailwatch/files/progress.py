"""Report how far the reading of files has come."""

from collections.abc import Callable, Sequence

Report = Callable[[int, int], None]
"""Called with the bytes done and the total bytes."""


class Progress:
    """A count of bytes that only rises, although a file may be read more than once."""

    def __init__(self, sizes: Sequence[int], report: Report | None) -> None:
        self._sizes = sizes
        self._report = report
        self._done_by_file = [0] * len(sizes)
        self._done = 0
        self._total = sum(sizes)

    def stage(self, file: int, start: float, end: float) -> Callable[[float], None]:
        """Return the callback for one pass over a file. The pass counts from `start` to `end` of its size."""

        def reached(fraction: float) -> None:
            share = end if fraction == 1 else start + (end - start) * fraction
            gain = int(self._sizes[file] * share) - self._done_by_file[file]
            if gain > 0 and self._report:
                self._done_by_file[file] += gain
                self._done += gain
                self._report(self._done, self._total)

        return reached
