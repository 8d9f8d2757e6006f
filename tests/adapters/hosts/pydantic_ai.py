import asyncio
import json

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, models
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from stayhand.adapters.pydantic_ai import GateCapability, wake
from tests.adapters.hosts.base import Host, next_turn

models.ALLOW_MODEL_REQUESTS = False


def scripted(script, heard):
    def turn(messages):
        parts = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        now = {part.tool_call_id: part.model_response_str() for part in parts}
        heard.update(now)
        return next_turn(script, now)

    def respond(messages, info):
        return ModelResponse([ToolCallPart(*call) for call in turn(messages)] or [TextPart("Done")])

    async def stream(messages, info):
        calls = [DeltaToolCall(name, json.dumps(args), tool_call_id=id) for name, args, id in turn(messages)]
        yield dict(enumerate(calls)) or "Done"

    return FunctionModel(respond, stream_function=stream)


class PydanticAI(Host):
    framework = "pydantic-ai"
    toolsets = ()
    approval = True

    def agent(self, script, tools, wait):
        return Agent(
            scripted(script, self.heard),
            tools=tools,
            toolsets=self.toolsets,
            output_type=[str, DeferredToolRequests],
            capabilities=[GateCapability(self.gate, wait=wait)],
        )

    def go(self, saved, decision):
        async def delegate(input: str) -> str:
            """Ask a colleague."""
            return (await self.agent(self.child, self.tools, "return").run(input)).output

        agent, given = (
            self.agent(self.script, [delegate] if self.child else self.tools, self.wait),
            {"user_prompt": "Go"},
        )
        if saved:
            history, ids, metadata = json.loads(saved)
            results = DeferredToolResults(approvals=dict.fromkeys(ids, decision == "approve" and self.approval))
            given = {
                "message_history": ModelMessagesTypeAdapter.validate_json(history),
                "deferred_tool_results": wake(DeferredToolRequests(metadata=metadata))
                if decision == "wake"
                else results,
            }

        async def go_async():
            if self.mode == "async":
                result = await agent.run(**given)
                return result, result.output
            async with agent.run_stream(**given) as result:
                return result, await result.get_output()

        if self.mode == "sync":
            result = agent.run_sync(**given)
            output = result.output
        else:
            result, output = asyncio.run(go_async())
        if isinstance(output, str):
            return None
        ids = [call.tool_call_id for call in output.approvals]
        return json.dumps([result.all_messages_json().decode(), ids, output.metadata])


HOSTS = {"pydantic_ai": PydanticAI}
