"""A guarded tool inside a Temporal activity: python temporal_refund.py ADDRESS TICKET ORDER POUNDS"""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():  # one gate for the process, not one for each workflow's sandbox
    from payments import STILL_OPEN, gate


@activity.defn(name="refund")
async def refund_activity(order_id: str, pounds: int) -> dict:
    # These ids are the same in every attempt, so the gate answers with the first attempt's outcome.
    # Activity ids start again in each run of a workflow, so the call id needs the run's id too.
    info = activity.info()
    call_id = f"{info.workflow_run_id}/{info.activity_id}"
    async with gate.run(id=info.workflow_id):
        outcome = await gate.call_async("refund", {"order_id": order_id, "pounds": pounds}, call_id=call_id)
    if outcome.status in STILL_OPEN or outcome.code == "ledger_unavailable":
        raise ApplicationError(outcome.message, type="NotSettled")  # Temporal asks again, and no worker is held up
    return outcome.to_dict()


@workflow.defn
class Refund:
    @workflow.run
    async def run(self, order_id: str, pounds: int) -> dict:
        return await workflow.execute_activity(
            "refund",
            args=[order_id, pounds],
            start_to_close_timeout=timedelta(seconds=5),  # how soon a dead worker is noticed
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
        )


async def main(address: str, ticket: str, order_id: str, pounds: str) -> None:
    client = await Client.connect(address)
    # With no cache, a workflow does not first wait for the worker that last had it, which may be dead.
    async with Worker(
        client, task_queue=ticket, workflows=[Refund], activities=[refund_activity], max_cached_workflows=0
    ):
        outcome = await client.execute_workflow(
            Refund.run,
            args=[order_id, int(pounds)],
            id=ticket,
            task_queue=ticket,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
    print(outcome["status"])


if __name__ == "__main__":
    with gate:
        asyncio.run(main(*sys.argv[1:]))
