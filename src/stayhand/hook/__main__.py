"""What `stayhand hook install` has Claude Code run. It is `stayhand hook`, without the time that the rest takes."""

import argparse
import gc
import os

gc.disable()  # the process is short, and most of what it allocates is imports

from stayhand.hook.process import answer_event  # noqa: E402

parser = argparse.ArgumentParser("python -m stayhand.hook")
parser.add_argument("--policy")
parser.add_argument("--store")
options = parser.parse_args()
os._exit(answer_event(options.policy, options.store))  # the ledger is closed, and the answer flushed
