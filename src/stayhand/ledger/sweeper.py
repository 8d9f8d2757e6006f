"""Dropping charges that have left their window, off a call's path. A limit that is never near would keep them."""

import time
from functools import partial

from stayhand.ledger import meters
from stayhand.ledger.session import Session, tenant_lock
from stayhand.ledger.store import Ledger

EVERY = 60.0
_MOST_SECONDS = 1.0  # its thread also renews leases
_METERS, _CHARGES = 20, 100  # of each, to a transaction


class Sweeper:
    def __init__(self, ledger: Ledger, gate: str) -> None:
        self._ledger, self._gate = ledger, gate
        self._again_at = time.monotonic() + EVERY

    def when_due(self) -> None:
        if time.monotonic() >= self._again_at and self.sweep(_MOST_SECONDS):
            self._again_at = time.monotonic() + EVERY

    def sweep(self, seconds: float) -> bool:
        """False if it ran out of time."""
        end = time.monotonic() + seconds
        by_tenant = self._ledger.read(partial(meters.sweepable, gate=self._gate), snapshot=True)
        for tenant, waiting in by_tenant.items():
            while waiting:
                some = dict(waiting.popitem() for _ in range(min(len(waiting), _METERS)))
                waiting |= self._ledger.transact(tenant_lock(self._gate, tenant), partial(_sweep_some, some))
                if time.monotonic() >= end:
                    return False
                time.sleep(0)  # a waiting call goes before the next batch
        return True


def _sweep_some(reached: dict[str, int], session: Session) -> dict[str, int]:
    return meters.sweep_oldest(session, reached, _CHARGES)
