import json
from decimal import Decimal

import pytest
from pydantic import Field

from stayhand import BadInput
from stayhand.adapters.loops import AnthropicTools, OpenAIChatTools


def answer(tools, name, arguments):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    [message] = tools.dispatch({"role": "assistant", "tool_calls": [call]})
    return json.loads(message["content"])


@pytest.mark.parametrize("arguments", ['{"order": "o1", "amount": 5', "null", "[]", "", '{"order": "o1"}'])
def test_arguments_that_cannot_be_read_are_refused(shop, arguments):
    assert answer(OpenAIChatTools(shop.gate), "refund", arguments)["code"] == "invalid_arguments"
    assert shop.effects == []


def test_a_tool_that_was_not_offered_does_not_run(shop):
    told = answer(OpenAIChatTools(shop.gate, []), "refund", '{"order": "o1", "amount": 5}')
    assert (told["status"], shop.effects) == ("refused", [])


def test_live_arguments_come_from_the_application_and_are_not_in_the_schema(shop):
    @shop.gate.tool("read", live="customer")
    def balance(customer: str, schema: str, least: Decimal = Field(Decimal(0), description="Pounds")) -> dict:  # noqa: B008
        """The balance."""
        return {customer: Decimal("1.50")}

    [definition] = AnthropicTools(shop.gate, [balance]).definitions
    schema = definition["input_schema"]
    assert (list(schema["properties"]), schema["required"]) == (["schema", "least"], ["schema"])
    assert (definition["description"], schema["properties"]["least"]["description"]) == ("The balance.", "Pounds")
    given = '{"customer": "priya", "schema": "s"}'
    assert answer(OpenAIChatTools(shop.gate, live={"customer": "sam"}), "balance", given) == {"sam": "1.50"}
    assert answer(OpenAIChatTools(shop.gate), "balance", given)["code"] == "invalid_arguments"


def test_a_call_made_by_a_tool_does_not_take_its_callers_id(shop):
    @shop.gate.tool("undoable", undo=print)
    def count_down(n: int) -> None:
        if n:
            count_down(0), count_down(0)

    answer(OpenAIChatTools(shop.gate), "count_down", '{"n": 1}')
    assert [card.status for card in shop.maria.actions()] == ["done"] * 3


def test_a_misspelt_way_to_wait_is_an_error(shop):
    with pytest.raises(BadInput, match='"return" or "pause"'):
        OpenAIChatTools(shop.gate, wait="interrupt")


REFUND = {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": "o1", "amount": 1}}


@pytest.mark.parametrize(
    "message",
    [
        {"content": [REFUND], "stop_reason": "max_tokens"},
        {"content": [REFUND], "stop_reason": "refusal"},
        {"content": [REFUND, {"type": "fallback"}], "stop_reason": "end_turn"},
    ],
)
def test_a_call_that_may_have_been_cut_off_is_not_made(shop, message):
    tools = AnthropicTools(shop.gate)
    [result] = tools.dispatch(message)[0]["content"]
    assert result["is_error"] and "cut off" in result["content"] and shop.effects == []
    tools.dispatch({"content": [REFUND], "stop_reason": "tool_use"})
    assert shop.effects == ["refund o1 1"]


def test_a_name_that_providers_refuse_is_offered_in_a_form_they_take(shop):
    tools = OpenAIChatTools(shop.gate, [shop.gate.tool("final", name="orders.close")(lambda: None)])
    assert [each["function"]["name"] for each in tools.definitions] == ["orders_close"]
    assert shop.gate.outcome(answer(tools, "orders_close", "{}")["id"]).tool == "orders.close"
