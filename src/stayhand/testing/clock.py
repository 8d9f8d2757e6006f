"""A clock that moves only when it is told to."""

from datetime import UTC, datetime, timedelta

from stayhand.model.instants import aware


class ManualClock:
    """Pass it as `clock=` to a `Gate` or an `Operator`. By default it starts on a Monday, at 09:00 UTC."""

    def __init__(self, start: datetime = datetime(2027, 1, 4, 9, 0, tzinfo=UTC)) -> None:
        self.now = aware(start)

    def __call__(self) -> datetime:
        return self.now

    def advance(self, **length: float) -> None:
        """Takes the keywords of `timedelta`."""
        self.now += timedelta(**length)
