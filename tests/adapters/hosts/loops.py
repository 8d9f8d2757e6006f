"""Tool loops as people write them, on the SDKs' own message types."""

import asyncio
import json

from anthropic import Anthropic
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import Response, ResponseFunctionToolCall

from examples.frameworks.scripted_claude import MockModel
from stayhand.adapters.loops import AnthropicTools, OpenAIChatTools, OpenAIResponsesTools, Paused
from tests.adapters.hosts.base import Host, next_turn


class Loop(Host):
    modes = ("sync", "async")

    def go(self, saved, decision):
        def delegate(input: str) -> str:
            """Ask a colleague."""
            return self.loop(self.dispatcher(self.gate, self.tools), self.child, None) or "Done"

        tools = self.dispatcher(self.gate, [delegate] if self.child else self.tools, wait=self.wait)
        return self.loop(tools, self.script, saved)

    def loop(self, tools, script, saved):
        heard, message = json.loads(saved) if saved else ({}, None)
        while turn := next_turn(script, heard):
            message = message or self.message(turn, tools.definitions)
            try:
                added = asyncio.run(tools.dispatch_async(message)) if self.mode == "async" else tools.dispatch(message)
            except Paused:
                return json.dumps([heard, message], default=lambda item: item.model_dump(warnings=False))
            heard, message = heard | self.results(added), None
            self.heard.update(heard)
        return None


class OpenAIChat(Loop):
    dispatcher = OpenAIChatTools

    def message(self, turn, definitions):
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for name, args, id in turn
        ]
        return ChatCompletionMessage(role="assistant", tool_calls=calls)

    def results(self, added):
        return {message["tool_call_id"]: message["content"] for message in added}


class OpenAIResponses(Loop):
    dispatcher = OpenAIResponsesTools

    def message(self, turn, definitions):
        return Response.model_construct(
            output=[
                ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=json.dumps(args))
                for name, args, id in turn
            ]
        )

    def results(self, added):
        return {item["call_id"]: item["output"] for item in added}


class AnthropicMessages(Loop):
    dispatcher = AnthropicTools
    modes = ("sync", "async", "streaming")

    def message(self, turn, definitions):
        request = {"model": "scripted", "max_tokens": 99, "messages": [{"role": "user", "content": "Go"}]}
        with MockModel(lambda _: turn) as model, Anthropic(base_url=model.url, api_key="not-a-key") as client:
            if self.mode != "streaming":
                return client.messages.create(**request, tools=definitions)
            with client.messages.stream(**request, tools=definitions) as stream:
                return stream.get_final_message()

    def results(self, added):
        [message] = added
        return {block["tool_use_id"]: block["content"] for block in message["content"]}


HOSTS = {"openai_chat": OpenAIChat, "openai_responses": OpenAIResponses, "anthropic": AnthropicMessages}
