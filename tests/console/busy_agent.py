"""Calls a tool as fast as it can. Prints the time whenever its calls begin to be done, or to be refused."""

import sys
import time
from itertools import count

from stayhand import Gate

if __name__ == "__main__":
    gate, before = Gate("busy", store=sys.argv[1]), None
    touch = gate.tool("undoable", name="touch", undo=lambda action: None)(lambda number: None)
    for number in count():
        with gate.run():
            outcome = touch(number)
        if (state := outcome.code if outcome.status == "refused" else outcome.status) != before:
            print(before := state, time.time(), flush=True)
