import asyncio
import json
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, Interrupt

from stayhand.adapters.langchain import GateMiddleware, wake
from tests.adapters.hosts.base import Host, next_turn


class Scripted(BaseChatModel):
    script: Any
    heard: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        heard = {message.tool_call_id: message.text for message in messages if isinstance(message, ToolMessage)}
        self.heard.update(heard)
        calls = [{"name": name, "args": args, "id": id} for name, args, id in next_turn(self.script, heard)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done", tool_calls=calls))])


class LangChain(Host):
    framework = "langgraph"
    middleware = ()
    thread = "ticket-1"

    def agent(self, script, tools, checkpointer=None):
        middleware = [*self.middleware, GateMiddleware(self.gate, wait=self.wait)]
        model = Scripted(script=script, heard=self.heard)
        return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer)

    def parent(self, checkpointer):
        async def delegate(input: str) -> str:
            """Ask a colleague."""
            return (await self.agent(self.child, self.tools).ainvoke({"messages": [input]}))["messages"][-1].text

        return self.agent(self.script, [delegate] if self.child else self.tools, checkpointer)

    def go(self, saved, decision):
        thread = {"configurable": {"thread_id": self.thread}}
        given, config = {"messages": ["Go"]}, thread
        if saved:
            config, pauses = json.loads(saved)
            given = Command(resume={id: {decision: value["stayhand"]} for id, value in pauses.items()})
            if decision == "wake":
                given = wake(Interrupt(value, id) for id, value in pauses.items())
        path = str(self.shop.folder / "checkpoints.db")

        async def go_async():
            async with AsyncSqliteSaver.from_conn_string(path) as saver:
                agent = self.parent(saver)
                if self.mode == "async":
                    await agent.ainvoke(given, config)
                else:
                    assert [part async for part in agent.astream(given, config, stream_mode=["messages", "updates"])]
                return await agent.aget_state(thread)

        if self.mode == "sync":
            with SqliteSaver.from_conn_string(path) as saver:
                agent = self.parent(saver)
                agent.invoke(given, config)
                state = agent.get_state(thread)
        else:
            state = asyncio.run(go_async())
        pauses = {each.id: each.value for task in state.tasks if not task.result for each in task.interrupts}
        return json.dumps([state.config, pauses]) if pauses else None


HOSTS = {"langchain": LangChain}
