"""The columns that the kit writes, for declarative models."""

from datetime import datetime

from sqlalchemy import DateTime, Text
from sqlalchemy.orm import Mapped, mapped_column


class SoftDelete:
    """A row is deleted while `deleted_at` is set. The application's own queries must leave such rows out."""

    deleted_at: Mapped[datetime | None] = mapped_column(DateTime(timezone=True))


class Provenance:
    """Where a row's latest change came from: one column for each key of `current().provenance`."""

    origin: Mapped[str | None] = mapped_column(Text)
    agent_run_id: Mapped[str | None] = mapped_column(Text)
    policy_version: Mapped[str | None] = mapped_column(Text)
    decision_tier: Mapped[str | None] = mapped_column(Text)
    approved_by: Mapped[str | None] = mapped_column(Text)
    experiment_arm: Mapped[str | None] = mapped_column(Text)


PROVENANCE = tuple(Provenance.__annotations__)
