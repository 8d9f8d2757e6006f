"""Runs a recipe in a process that may kill itself: ENGINE guarded|bare MOMENT ARGUMENTS..."""

import asyncio
import os
import signal
import sys

import payments


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def arrange_death(moment):
    pay, call, call_async = payments.pay, payments.gate.call, payments.gate.call_async

    def die_if(outcome):
        return die() if outcome.status == moment else outcome

    async def call_async_and_die(*arguments, **options):
        return die_if(await call_async(*arguments, **options))

    if moment == "paid":  # neither the gate nor the engine has recorded it
        payments.pay = lambda *arguments, **options: (pay(*arguments, **options), die())
    else:  # the gate has recorded this status, and the engine has not
        payments.gate.call = lambda *arguments, **options: die_if(call(*arguments, **options))
        payments.gate.call_async = call_async_and_die


def arrange_outage():
    call, failures = payments.gate.call, [ConnectionError("the ledger is down")] * 3

    def call_once_it_is_back(*arguments, **options):
        if failures:
            raise failures.pop()
        return call(*arguments, **options)

    payments.gate.call = call_once_it_is_back


def pay_bare(order_id, pounds):
    payments.pay(order_id, pounds, "unguarded")
    return {"status": "done"}


def run_dbos(guarded, arguments):
    import dbos_refund
    from dbos import DBOS

    if not guarded:
        dbos_refund.refund_step = DBOS.step()(pay_bare)
    dbos_refund.main(*arguments)


def run_temporal(guarded, arguments):
    import temporal_refund
    from temporalio import activity

    @activity.defn(name="refund")
    async def bare(order_id: str, pounds: int) -> dict:
        return pay_bare(order_id, pounds)

    if not guarded:
        temporal_refund.refund_activity = bare
    asyncio.run(temporal_refund.main(*arguments))


if __name__ == "__main__":
    engine, guard, moment, *arguments = sys.argv[1:]
    arrange_outage() if moment == "outage" else arrange_death(moment)
    {"dbos": run_dbos, "temporal": run_temporal}[engine](guard == "guarded", arguments)
