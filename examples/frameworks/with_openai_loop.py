"""A loop on Chat Completions. It does not pause: the model is told that the refund waits, and a worker makes it."""

import json

from examples.frameworks.ticket import MODEL, REFUND, REQUEST, finance_approves, open_ticket
from stayhand.adapters.loops import OpenAIChatTools

CALL = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": json.dumps(REFUND)}}
script = iter([{"role": "assistant", "tool_calls": [CALL]}, {"role": "assistant", "content": "It awaits approval."}])


def ask(messages, definitions):
    if not MODEL:
        return next(script)
    from openai import OpenAI

    completion = OpenAI().chat.completions.create(model=MODEL, messages=messages, tools=definitions)
    return completion.choices[0].message.to_dict()


with open_ticket() as desk:
    tools, messages = OpenAIChatTools(desk.gate), [{"role": "user", "content": REQUEST}]
    while results := tools.dispatch(message := ask(messages, tools.definitions)):
        messages += [message, *results]
    print("Agent:", message["content"])
    finance_approves(desk)
