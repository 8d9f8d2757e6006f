"""The demo's gate for `stayhand worker` and the like. Give `--store` the ledger that `stayhand demo` made."""

from pathlib import Path

from stayhand import BadInput
from stayhand.demo.desk import Desk
from stayhand.ledger.store import default_store

_store = default_store()
if not Path(_store).with_name("billing.db").is_file():
    raise BadInput("give --store the ledger that `stayhand demo` printed")

gate = Desk(Path(_store).parent, store=_store).gate
