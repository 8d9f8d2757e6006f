"""Calls a tool as fast as it can until it is stopped. Prints when it was first refused and when it last acted."""

import sys
import time
from itertools import count

from stayhand import Gate

if __name__ == "__main__":
    gate, acted = Gate("busy", store=sys.argv[1]), []

    @gate.tool("undoable", undo=lambda action: None)
    def touch(number: int):
        acted.append(time.time())

    for number in count():
        with gate.run():
            outcome = touch(number)
        if outcome.status != "done":
            print(outcome.code, time.time(), acted[-1], len(acted), flush=True)
            break
        if number == 0:
            print("busy", flush=True)
