"""Resumes a paused run in a process of its own, and prints what the model was given."""

import json
import sys

from tests.adapters.hosts.base import load
from tests.adapters.shop import Shop

name, folder, script, saved = json.load(sys.stdin)
host = load(name)(Shop(folder), script, wait="pause")
assert host.resume(saved) is None
print(json.dumps(host.heard))
