"""Other libraries, each on a local store and with no service behind it. These run in the rivals' virtualenv."""

import io
import threading

from benchmarks.contestant import Contestant, effect, expect, is_postgres, round_trip


def _url(store):
    return store if is_postgres(store) else f"sqlite:///{store}"


def _allowed(tool, tool_async, recorded):
    async def call_async(key, text):
        expect(await tool_async(key, text), "ok")

    return Contestant(lambda key, text: expect(tool(key, text), "ok"), call_async, recorded)


def airlock_sdk(store, asks=False, synced=False):
    import airlock
    from airlock.transport.console import ConsoleApprovalTransport

    app = airlock.init(
        store=_url(store),
        policy=airlock.Policy(default=airlock.Decision.GATE if asks else airlock.Decision.AUTO),
        transport=ConsoleApprovalTransport("approvals.jsonl", out=io.StringIO()),
        gate_wait=False,
    )
    if is_postgres(store):
        app.store.ensure_schema()
    elif synced:
        _sync_every_commit(app.store)
    options = {"key": lambda order, note: order, "effect": airlock.Effect(key_param="idempotency_key")}

    @airlock.guard("refund", **options)
    def refund(order, note, *, idempotency_key=None):
        return effect()

    @airlock.guard("refund_async", **options)
    async def refund_async(order, note, *, idempotency_key=None):
        return effect()

    def ask(key, text):
        try:
            refund(key, text)
        except airlock.ActionPending as waiting:
            return waiting.approval_ref

    recorded = "SELECT count(*) FROM commit_records WHERE state = 'committed'"
    if asks:
        call = round_trip(ask, lambda request: app.resume(request, airlock.HumanDecision.APPROVED).result)
        return Contestant(call, recorded=recorded)
    return _allowed(refund, refund_async, recorded)


def _sync_every_commit(store):
    """Airlock has no setting for it, and opens a connection in each thread."""
    connect, thread = store._conn, threading.local()

    def synced():
        connection = connect()
        if getattr(thread, "connection", None) is not connection:
            connection.execute("PRAGMA synchronous = FULL")
            thread.connection = connection
        return connection

    store._conn = synced


def agentbarrier(store, asks=False):
    from agentbarrier import Decision, runtime
    from agentbarrier.errors import ApprovalRequired

    if is_postgres(store):
        state = runtime.PostgresRuntimeStore(store, schema="public", migrate=True)
    else:
        state = runtime.SQLiteRuntimeStore(store)
    every_limit = {"window_seconds": 3600, "updated_by": "benchmark", "reason": "benchmark"}
    state.configure_limit("calls", max_actions=10**9, **every_limit)
    state.configure_limit("worth", tool_name="refund", value_argument="pence", max_value=10**12, **every_limit)
    rule = runtime.PolicyRule("only", runtime.PolicyEffect.REQUIRE_APPROVAL if asks else runtime.PolicyEffect.ALLOW)
    barrier = runtime.RuntimeBarrier(policy=runtime.RuntimePolicy("1", (rule,)), store=state)

    def plain(order, note, pence=1250):
        return effect()

    async def plain_async(order, note, pence=1250):
        return effect()

    refund, refund_async = (
        barrier.protect(function, tool_name="refund", idempotency_key="order") for function in (plain, plain_async)
    )

    def ask(key, text):
        try:
            refund(key, text)
        except ApprovalRequired as waiting:
            return waiting.action.action_id, key, text

    def approve(request):
        action_id, *arguments = request
        state.decide(action_id, Decision.APPROVE, decided_by="benchmark")
        return refund(*arguments)  # it executes when the call is made again

    recorded = "SELECT count(*) FROM runtime_actions WHERE status = 'succeeded'"
    return Contestant(round_trip(ask, approve), recorded=recorded) if asks else _allowed(refund, refund_async, recorded)


def dbos(store, asks=False):
    from dbos import DBOS, SetWorkflowID

    listening = threading.Semaphore(0)

    @DBOS.step()
    def step(note):
        return effect()

    @DBOS.step()
    async def step_async(note):
        return effect()

    @DBOS.workflow()
    def at_once(note):
        return step(note)

    @DBOS.workflow()
    async def at_once_async(note):
        return await step_async(note)

    @DBOS.workflow()
    def once_approved(note):
        listening.release()  # so the start of `recv` falls in the untimed pause, to its advantage
        return DBOS.recv(timeout_seconds=60) and step(note)

    def refund(key, text):
        with SetWorkflowID(key):
            return at_once(text)

    async def refund_async(key, text):
        with SetWorkflowID(key):
            return await at_once_async(text)

    def ask(key, text):
        with SetWorkflowID(key):
            workflow = DBOS.start_workflow(once_approved, text)
        listening.acquire()
        return workflow

    def approve(workflow):
        DBOS.send(workflow.workflow_id, True)
        return workflow.get_result()

    config = {"name": "benchmark", "system_database_url": _url(store), "application_version": "1"}
    config |= {"enable_otlp": False, "log_level": "ERROR"}
    if asks and not is_postgres(store):
        config["notification_listener_polling_interval_sec"] = 0.01  # its default is a second
    DBOS(config=config)
    DBOS.launch()
    recorded = f"SELECT count(*) FROM {'dbos.' if is_postgres(store) else ''}workflow_status WHERE status = 'SUCCESS'"
    return Contestant(round_trip(ask, approve), recorded=recorded) if asks else _allowed(refund, refund_async, recorded)
