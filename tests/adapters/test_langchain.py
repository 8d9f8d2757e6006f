import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import BaseTool, ToolRuntime, tool
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage, message_chunk_to_message
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from stayhand.adapters.langchain import GateMiddleware, wake
from tests.adapters.hosts.langchain import LangChain, Scripted
from tests.adapters.shop import Shop, happened, wipe

THREAD = {"configurable": {"thread_id": "ticket-1"}}


def test_a_plain_tool_node_does_not_repeat_a_finished_sibling(shop):
    node = ToolNode(shop.tools, wrap_tool_call=GateMiddleware(shop.gate, wait="pause").wrap_tool_call)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(InMemorySaver())
    calls = [
        {"name": "send_email", "args": {"to": "sam@example.com"}, "id": "c0"},
        {"name": "refund", "args": {"order": "o1", "amount": 100}, "id": "c1"},
    ]
    with shop.run():
        paused = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
        shop.maria.approve(shop.waiting["o1"].id)
        assert "__interrupt__" not in graph.invoke(wake(paused["__interrupt__"]), THREAD)
    assert shop.effects == ["email sam@example.com", "refund o1 100"]


def test_a_tools_own_interrupt_is_no_failure_with_retries_on(shop):
    def tag(order: str, runtime: ToolRuntime) -> str:
        """Tag an order."""
        happened(f"tag {order} {interrupt('Which colour?')}")
        return "tagged"

    host = LangChain(shop, [[("tag", {"order": "o1"}, "c1")]])
    host.middleware = [ToolRetryMiddleware(initial_delay=0)]
    agent = host.agent(host.script, [shop.gate.tool("final")(tag)], InMemorySaver())
    with shop.run():
        assert agent.invoke({"messages": ["Go"]}, THREAD)["__interrupt__"][0].value == "Which colour?"
        agent.invoke(Command(resume="red"), THREAD)
    assert ([card.status for card in shop.maria.actions()], shop.effects) == (["done"], ["tag o1 red"])


class Wipe(BaseTool):
    name: str = "wipe"
    description: str = "Wipe a disk."

    def _run(self, disk: str, force: bool = False):
        return wipe(disk, force)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_tool_class_is_judged_on_its_arguments_as_it_reads_them(tmp_path, mode):
    tiers = [{"name": "forced", "when": "args.force == true", "route": "approve"}, {"name": "usual", "route": "run"}]
    shop = Shop(tmp_path, {"tools": {"wipe": {"kind": "final", "tiers": tiers}}})
    calls = [("wipe", {"disk": "a"}, "c1"), ("wipe", {"disk": "b", "force": "true"}, "c2"), ("wipe", {}, "c3")]
    host = LangChain(shop, [[call] for call in calls], tools=[Wipe()], mode=mode)
    with shop.gate:
        host.start()
        assert (host.told("c1")["result"], shop.effects) == ("wiped", ["wipe a False"])
        assert "disk: Field required" in host.heard["c3"]
        shop.maria.approve(host.told("c2")["id"])
        shop.gate.work()
    assert shop.effects[1:] == ["wipe b True"]


@pytest.mark.parametrize("kind", ["artifact", "command"])
def test_what_a_tool_returns_beside_its_text_is_kept(shop, kind):
    @tool("tag", response_format="content_and_artifact")
    def with_artifact(order: str):
        """Tag an order."""
        return "tagged", "the label"

    @tool("tag")
    def with_command(order: str, runtime: ToolRuntime):
        """Tag an order."""
        return Command(update={"messages": [ToolMessage("tagged", artifact="the label", tool_call_id="c1")]})

    host = LangChain(shop, [[("tag", {"order": "o1"}, "c1")]])
    agent = host.agent(host.script, [with_artifact if kind == "artifact" else with_command])
    message = agent.invoke({"messages": ["Go"]})["messages"][-2]
    assert message.artifact == "the label" and "tagged" in message.text
    assert [card.status for card in shop.maria.actions()] == ["done"]


def test_a_worker_that_never_runs_the_agent_carries_out_an_undeclared_tool(shop):
    host = LangChain(shop, [[("wipe", {"disk": "a"}, "c1")]])
    host.start()
    shop.maria.approve(json.loads(host.heard["c1"])["id"])
    with Shop(shop.folder).gate as worker:
        GateMiddleware(worker, tools=[tool(wipe)])
        worker.work()
    assert shop.effects == ["wipe a False"]


class Replaying(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.mark.parametrize("said", [{"finish_reason": "length"}, {"stop_reason": "max_tokens"}, {"status": "incomplete"}])
def test_a_streamed_call_that_was_cut_off_is_not_made(shop, said):
    call = {"name": "refund", "args": '{"order": "o1", "amount": 1', "id": "c1", "index": 0}
    message = message_chunk_to_message(AIMessageChunk("", tool_call_chunks=[call], response_metadata=said))
    assert message.tool_calls[0]["args"] == {"order": "o1", "amount": 1}  # LangChain has closed it
    model = Replaying(responses=[message, AIMessage("Done")])
    agent = create_agent(model, shop.tools, middleware=[GateMiddleware(shop.gate)])
    answer = agent.invoke({"messages": ["Go"]})["messages"][2]
    assert (answer.status, shop.effects) == ("error", []) and "cut off" in answer.text


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(("kind", "tries"), [("final", 1), ("read", 3)])
def test_retry_middleware_inside_the_gate_repeats_only_a_read(tmp_path, kind, tries, mode):
    class TimesOut(Wipe):
        def _run(self, disk: str):
            raise TimeoutError(wipe(disk))

    shop = Shop(tmp_path, {"tools": {"wipe": {"kind": kind, "route": "run"}}})
    model = Scripted(script=[[("wipe", {"disk": "a"}, "c1")]], heard={})
    agent = create_agent(
        model, [TimesOut()], middleware=[GateMiddleware(shop.gate), ToolRetryMiddleware(initial_delay=0)]
    )
    with shop.gate:
        result = (
            agent.invoke({"messages": ["Go"]}) if mode == "sync" else asyncio.run(agent.ainvoke({"messages": ["Go"]}))
        )
    assert len(shop.effects) == tries
    assert ('"status":"unknown"' if kind == "final" else "TimeoutError") in result["messages"][2].text
