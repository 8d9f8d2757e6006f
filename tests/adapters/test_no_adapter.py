"""A guarded function handed straight to a framework. Annotations are postponed throughout."""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
import warnings
from decimal import Decimal
from typing import Annotated

import agents
import pydantic_ai
import pytest
from agents.tool_context import ToolContext
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedToolCallId, ToolRuntime, tool
from langchain_core.runnables import RunnableConfig
from pydantic import Field

from stayhand import Effect
from tests.adapters.hosts import langchain, openai_agents
from tests.adapters.hosts import pydantic_ai as pydantic_host

Amount = Annotated[Decimal, Field(gt=0, description="In pounds")]


def with_runtime(order: str, amount: Amount, runtime: ToolRuntime, config: RunnableConfig, note: str = "") -> str:
    """Refund an order."""
    return type(runtime).__name__


async def with_state(
    order: str, amount: Amount, state: Annotated[dict, InjectedState], call: Annotated[str, InjectedToolCallId]
) -> str:
    """Refund an order."""
    return type(state).__name__


def with_wrapper(run: agents.RunContextWrapper[dict], order: str, amount: Amount, note: str = "") -> str:
    """Refund an order.

    Args:
        order: The order's id.
    """
    return type(run).__name__


async def with_tool_context(run: ToolContext, order: str, amount: Amount) -> str:
    """Refund an order."""
    return type(run).__name__


def with_run_context(run: pydantic_ai.RunContext[None], order: str, amount: Amount, note: str = "") -> str:
    """Refund an order."""
    return type(run).__name__


async def with_run_context_async(run: pydantic_ai.RunContext, order: str, amount: Amount) -> str:
    """Refund an order."""
    return type(run).__name__


class OnLangChain:
    def schema(self, function):
        return tool(function).tool_call_schema.model_json_schema()

    def run(self, function, script, heard):
        return create_agent(langchain.Scripted(script=script, heard=heard), [function]).ainvoke({"messages": ["Go"]})


class OnOpenAI:
    def schema(self, function):
        made = agents.function_tool(function)
        return made.name, made.description, made.params_json_schema

    def run(self, function, script, heard):
        model = openai_agents.scripted(script, heard)
        return agents.Runner.run(agents.Agent("desk", model=model, tools=[agents.function_tool(function)]), "Go")


class OnPydantic:
    def schema(self, function):
        return pydantic_ai.Tool(function).tool_def

    def run(self, function, script, heard):
        return pydantic_ai.Agent(pydantic_host.scripted(script, heard), tools=[function]).run("Go")


each_function = pytest.mark.parametrize(
    ("framework", "function", "context"),
    [
        (OnLangChain(), with_runtime, "ToolRuntime"),
        (OnLangChain(), with_state, "dict"),
        (OnOpenAI(), with_wrapper, "ToolContext"),
        (OnOpenAI(), with_tool_context, "ToolContext"),
        (OnPydantic(), with_run_context, "RunContext"),
        (OnPydantic(), with_run_context_async, "RunContext"),
    ],
)


@each_function
def test_its_schema_is_the_unguarded_functions(shop, framework, function, context):
    assert framework.schema(shop.gate.tool("final")(function)) == framework.schema(function)


@each_function
def test_the_context_is_live_and_no_part_of_the_call(shop, framework, function, context):
    guarded = shop.gate.tool("final", preview=lambda order: Effect(facts={"risk": "a private fact"}))(function)
    script, heard = [[(function.__name__, {"order": "o1", "amount": 5}, id)] for id in ("c1", "c2")], {}
    with shop.run():
        asyncio.run(framework.run(guarded, script, heard))
    [card] = shop.maria.actions()
    assert set(card.arguments) <= {"order", "amount", "note"}
    assert json.loads(heard["c1"]) == json.loads(str(shop.gate.outcome(card.id)))
    assert json.loads(heard["c2"])["repeat"] and "private fact" not in str(heard)
    shop.maria.approve(card.id)
    shop.gate.work()
    assert shop.gate.outcome(card.id).result == context


@each_function
def test_with_no_run_a_retry_is_a_repeat_only_in_its_own_conversation(shop, framework, function, context):
    guarded = shop.gate.tool("final")(function)
    script = [[(function.__name__, {"order": "o1", "amount": 5}, id)] for id in ("c1", "c2")]
    for conversations in (1, 2):
        asyncio.run(framework.run(guarded, script, {}))
        assert len(shop.maria.actions()) == conversations


def test_a_context_imported_only_for_type_checkers_is_live_too(shop):
    @shop.gate.tool("final")
    def close(run: RunContext[dict], order: str) -> None: ...  # noqa: F821

    with shop.run():
        assert close({"turn": 1}, "o1").id == close({"turn": 2}, "o1").id


def test_with_no_run_one_customers_context_does_not_get_anothers_answer(make_gate):
    @make_gate({"default": "run"}).tool("final")
    def close_account(context: pydantic_ai.RunContext[str]) -> str:
        return f"closed {context.deps}"

    heard = {}
    for customer in ("ann", "bob"):
        model = pydantic_host.scripted([[("close_account", {}, customer)]], heard)
        asyncio.run(pydantic_ai.Agent(model, deps_type=str, tools=[close_account]).run("Close it", deps=customer))
    assert json.loads(heard["ann"])["result"] == "closed ann"
    assert json.loads(heard["bob"])["code"] == "possible_duplicate"


def test_the_follow_up_tools_register_with_pydantic_ai_without_a_warning(shop):
    with warnings.catch_warnings(action="error"):
        assert [pydantic_ai.Tool(function).name for function in shop.gate.agent_tools()][-1] == "repeat_action"


TYPED = """
from typing import assert_type
from stayhand import Gate, Outcome

gate = Gate("desk")

@gate.tool("final")
def refund(order: str, amount: int = 1) -> str: return order

@gate.tool("read")
async def look_up(order: str) -> int: return 1

class Desk:
    @gate.tool("final")
    def cancel(self, order: str) -> bool: return True

    @gate.tool("final")
    async def mail(self, to: str) -> bytes: return b""

async def use() -> None:
    assert_type(refund("o1", amount=2), Outcome[str])
    assert_type(refund("o1").unwrap(), str)
    assert_type(refund.dry_run("o1"), Outcome[str])
    assert_type(await look_up("o1"), int)
    assert_type(Desk().cancel(order="o1"), Outcome[bool])
    assert_type(await Desk().mail("sam"), Outcome[bytes])
    refund(1)  # type: ignore[arg-type]
    refund("o1", amout=2)  # type: ignore[call-arg]
    Desk().cancel()  # type: ignore[call-arg]
"""


def test_type_checkers_see_its_parameters_and_its_outcome(tmp_path):
    """Strict mode reports an ignore comment that had no error to hide."""
    pytest.importorskip("mypy")
    (tmp_path / "sample.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "sample.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
