from pydantic_ai import ApprovalRequired, FunctionToolset, RunContext, ToolApproved
from pydantic_ai.toolsets import WrapperToolset

from tests.adapters.hosts.pydantic_ai import PydanticAI
from tests.adapters.shop import happened, wipe


def test_a_tools_own_pause_resumes_the_same_action_with_the_new_context(shop):
    @shop.gate.tool("final")
    def tag(ctx: RunContext, order: str) -> None:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        happened(f"tag {order}")

    host = PydanticAI(shop, [[("tag", {"order": "o1"}, "c1")]], tools=[tag])
    assert host.resume(host.start(), "approve") is None
    assert ([card.status for card in shop.maria.actions()], shop.effects) == (["done"], ["tag o1"])


def test_overridden_arguments_are_judged_afresh_and_the_old_request_ends(shop):
    host = PydanticAI(shop, [[("refund", {"order": "o1", "amount": 100}, "c1")]], wait="pause")
    host.approval = ToolApproved(override_args={"order": "o1", "amount": 900})
    assert host.resume(host.start(), "approve"), "nobody has approved 900"
    statuses = {card.arguments["amount"]: card.status for card in shop.maria.actions()}
    assert (statuses, shop.effects) == ({100: "rejected", 900: "awaiting_approval"}, [])


class LooksToolsUpAfresh(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return await self.wrapped.call_tool(name, tool_args, ctx, (await self.wrapped.get_tools(ctx))[name])


def test_every_toolset_is_guarded_under_the_name_that_the_model_sees(shop):
    script = [[("a_wipe", {"disk": "a"}, "c1"), ("b_wipe", {"disk": "b"}, "c2")]]
    host = PydanticAI(shop, script, tools=[], wait="pause")
    host.toolsets = [FunctionToolset([wipe]).prefixed("a"), LooksToolsUpAfresh(FunctionToolset([wipe])).prefixed("b")]
    saved = host.start()
    assert (sorted(shop.waiting), shop.effects) == (["a_wipe", "b_wipe"], [])
    for card in shop.waiting.values():
        shop.maria.approve(card.id)
    shop.gate.work()
    assert host.resume(saved) is None
    assert sorted(shop.effects) == ["wipe a False", "wipe b False"]


def test_an_undeclared_plain_function_needs_no_live_object(shop):
    PydanticAI(shop, [[("wipe", {"disk": "a"}, "c1")]]).start()
    assert shop.gate.declared["wipe"].function is wipe
