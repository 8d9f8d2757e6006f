import asyncio
import os
from dataclasses import replace
from unittest import mock

from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

from examples.frameworks.scripted_claude import MockModel
from stayhand.adapters.claude_agent import guard
from tests.adapters.hosts.base import Host, next_turn

_DELEGATE = {"description": "Help", "prompt": "For the child", "subagent_type": "child", "run_in_background": False}


class ClaudeAgent(Host):
    modes = ("async", "streaming")
    options = ClaudeAgentOptions(tools=["Agent", "Bash", "Write"], allowed_tools=["Agent", "Bash"])

    def turn(self, messages):
        script = self.child if "For the child" in str(messages[0]) else self.script
        blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
        heard = {block.get("tool_use_id") for block in blocks}
        if any(call_id in heard for _, _, call_id in script[-1]):
            return "Done"
        return [self.named(*call) for call in next_turn(script, heard)]

    def named(self, name, arguments, call_id):
        if name == "delegate":
            return "Agent", _DELEGATE, call_id
        return name if name[0].isupper() else f"mcp__stayhand__{name}", arguments, call_id

    def go(self, saved, decision):
        options = replace(
            self.options,
            cwd=self.shop.folder,
            setting_sources=[],
            permission_mode="default",
            agents={"child": AgentDefinition("A colleague", "Help.")},
            include_partial_messages=self.mode == "streaming",
            resume=saved,
            fork_session=bool(saved),  # so that one pause can be resumed twice
        )

        async def go():
            async with ClaudeSDKClient(guard(options, self.gate, self.tools, wait=self.wait)) as client:
                if not saved:
                    await client.query("Go")
                [result] = [m async for m in client.receive_response() if isinstance(m, ResultMessage)]
            assert not result.is_error, result
            return result.session_id if result.deferred_tool_use else None

        with MockModel(self.turn) as model:
            with mock.patch.dict(os.environ, model.environment(self.shop.folder / "home"), clear=True):
                paused = asyncio.run(asyncio.wait_for(go(), 60))
            self.heard.update(model.results)
            self.requests = model.requests
        return paused


HOSTS = {"claude_agent": ClaudeAgent}
