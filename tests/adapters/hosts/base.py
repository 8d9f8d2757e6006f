"""What the conformance suite asks of a framework.

A script is a list of turns, each a list of (tool, arguments, call id). After the last, the model says "Done".
"""

import json
from importlib import import_module

NAMES = ["langchain", "openai_agents", "pydantic_ai", "claude_agent", "openai_chat", "openai_responses", "anthropic"]


class Host:
    modes = ("sync", "async", "streaming")

    def __init__(self, shop, script, *, wait="return", mode="async", child=None, tools=None):
        """With `child`, the agent's one tool is `delegate`, to a sub-agent with that script."""
        self.shop, self.gate, self.script, self.wait, self.mode, self.child = shop, shop.gate, script, wait, mode, child
        self.tools = shop.tools if tools is None else tools
        self.heard = {}  # what the model was given, by call id

    def start(self):
        """None if the run finished. If it paused, text from which any process can resume it."""
        with self.shop.run():
            return self.go(None, None)

    def resume(self, saved, decision="wake"):
        with self.shop.run():
            return self.go(saved, decision)

    def told(self, call_id):
        return json.JSONDecoder().raw_decode(self.heard[call_id], self.heard[call_id].index("{"))[0]


def next_turn(script, heard):
    """The first turn that has not been answered, so that a model in a new process carries on."""
    return next((turn for turn in script if any(call_id not in heard for _, _, call_id in turn)), [])


def load(name):
    module = name if name in NAMES[:4] else "loops"
    return import_module(f"tests.adapters.hosts.{module}").HOSTS[name]
