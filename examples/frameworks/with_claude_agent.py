"""The Claude Agent SDK: the call is deferred, and the session resumed once the refund is approved."""

import asyncio
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from examples.frameworks.scripted_claude import MockModel, turns
from examples.frameworks.ticket import ANSWER, MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.claude_agent import guard


async def run(desk, options):
    async with ClaudeSDKClient(guard(options, desk.gate, wait="pause")) as client:
        if not options.resume:
            await client.query(REQUEST)
        return [message async for message in client.receive_response()][-1]


with open_ticket() as desk, ExitStack() as stack:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    if not MODEL:  # the SDK has no scripted model, so its program talks to one on loopback
        model = stack.enter_context(MockModel(turns([("mcp__stayhand__refund", REFUND)], ANSWER)))
        stack.enter_context(mock.patch.dict(os.environ, model.environment(folder), clear=True))
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    options = ClaudeAgentOptions(model=MODEL, tools=[], setting_sources=[], cwd=folder, env=quiet)
    result = asyncio.run(run(desk, options))
    while result.deferred_tool_use:
        finance_approves(desk)
        result = asyncio.run(run(desk, replace(options, resume=result.session_id)))
    print("Agent:", result.result)
