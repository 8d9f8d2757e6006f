"""With no run open, a framework's conversation tells one customer's retry from another's call."""

import json
from contextlib import nullcontext

import pytest
from agents import FunctionTool
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from pydantic_ai.toolsets import FunctionToolset

from stayhand.adapters.loops import AnthropicTools, Paused
from stayhand.gate import identities
from tests.adapters.hosts.base import NAMES, load
from tests.adapters.shop import wipe
from tests.adapters.test_langchain import Wipe
from tests.adapters.test_pydantic_ai import LooksToolsUpAfresh


@pytest.fixture(params=NAMES[:4])
def conversation(request, shop, monkeypatch):
    """Each calls a tool that only its framework can run, with the same call ids as every other."""
    monkeypatch.setattr(shop, "run", nullcontext)
    name = request.param

    async def invoke(context, text):
        return wipe(**json.loads(text))

    def new(customer, times, wait="return", ids="call_"):
        call = ("Bash", {"command": "echo wipe >> effects"}) if name == "claude_agent" else ("wipe", {"disk": "a"})
        schema = {"type": "object", "properties": {"disk": {"type": "string"}}}
        tools = {"langchain": [Wipe()], "openai_agents": [FunctionTool("wipe", "Wipe.", schema, invoke)]}
        host = load(name)(shop, [[(*call, f"{ids}{n}")] for n in range(times)], wait=wait, tools=tools.get(name, []))
        host.thread, host.toolsets = customer, [LooksToolsUpAfresh(FunctionToolset([wipe]))]
        return host

    return new


def test_a_retry_joins_its_own_request_and_nobody_elses(shop, conversation):
    conversation("ann", times=2).start()
    assert len(shop.maria.actions()) == 1
    conversation("bob", times=2).start()
    assert len(shop.maria.actions()) == 2


def test_a_pause_is_resumed_with_no_second_request(shop, conversation):
    host = conversation("ann", times=1, wait="pause", ids="toolu_RandomLetters")
    saved = host.start()
    [asked] = shop.maria.actions()
    shop.maria.approve(asked.id)
    assert host.resume(saved) is None
    assert ([card.status for card in shop.maria.actions()], len(shop.effects)) == (["done"], 1)


def test_a_resume_that_cannot_be_told_from_anothers_call_does_not_pause_again(shop):
    paid = []
    pay = shop.gate.tool("final", name="pay", live=["session"])(lambda session: paid.append(1))
    message = {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0", "name": "pay", "input": {}}]}

    def dispatch():
        return AnthropicTools(shop.gate, [pay], wait="pause", live={"session": object()}).dispatch(message)

    with pytest.raises(Paused):
        dispatch()
    shop.maria.approve(shop.waiting["pay"].id)
    shop.gate.work()
    assert ("awaiting_approval" in str(dispatch()), paid) == (True, [1])


def test_a_prompt_that_all_graphs_share_does_not_make_them_one_conversation():
    prompt = [SystemMessage("Help", id="system"), HumanMessage("An example", id="example")]
    states = [{"messages": [*prompt, HumanMessage("Reset it", id=name)]} for name in ("ann", "bob")]
    assert [identities.conversation(state) for state in states] == ["ann", "bob"]


def test_a_counted_id_resumes_with_new_objects_only_in_its_own_thread(shop):
    @shop.gate.tool("final", live=["session"])
    def pay(config: RunnableConfig, session): ...

    def call(thread):
        given = {"config": {"configurable": {"thread_id": thread}}, "session": object()}
        return shop.gate.call("pay", given, call_id="call_0").id

    assert call("ann") == call("ann") != call("bob")
