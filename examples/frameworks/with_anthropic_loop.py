"""A loop on the Messages API, which pauses until the refund is approved."""

from examples.frameworks.ticket import ANSWER, MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.loops import AnthropicTools, Paused

CALL = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": REFUND}
script = iter([[CALL], [{"type": "text", "text": ANSWER}]])


def ask(messages, definitions):
    if not MODEL:
        return {"role": "assistant", "content": next(script)}
    from anthropic import Anthropic

    reply = Anthropic().messages.create(model=MODEL, max_tokens=1024, messages=messages, tools=definitions)
    return {"role": "assistant", "content": [block.to_dict() for block in reply.content]}


with open_ticket() as desk:
    tools, messages = AnthropicTools(desk.gate, wait="pause"), [{"role": "user", "content": REQUEST}]
    while messages[-1]["role"] == "user":
        messages.append(ask(messages, tools.definitions))
        while True:
            try:
                messages += tools.dispatch(messages[-1])
                break
            except Paused:
                finance_approves(desk)
    print("Agent:", messages[-1]["content"][-1]["text"])
