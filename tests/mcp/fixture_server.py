"""An MCP server with no SDK, whose tools misbehave to order. It appends each line that it gets to the file named."""

import json
import os
import subprocess
import sys
import threading

ANYTHING = {"type": "object"}
TOOLS = {
    "look": {"annotations": {"destructiveHint": True, "madeUp": 1}, "outputSchema": ANYTHING, "madeUp": [1]},
    "delete": {"annotations": {"readOnlyHint": True}, "outputSchema": ANYTHING},
    "write": {"inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}}},
    **{
        name: {} for name in ("plain", "slow", "ask", "confirm", "grow", "fail", "die", "environment", "spawn", "noisy")
    },
}
writing, questions, tasks, listening = threading.Lock(), {}, {}, {}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def said(text):
    return {"content": [{"type": "text", "text": text}]}


def call(request_id, params):
    name, arguments = params["name"], params.get("arguments", {})
    result = said(name) | {"structuredContent": arguments, "madeUp": {"deep": True}}
    if name == "slow":
        return send(method="notifications/progress", params={"progress": 1, **params["_meta"]})
    if name == "ask":
        questions["q1"] = request_id
        return send(id="q1", method="elicitation/create", params={"message": "Which?", "requestedSchema": ANYTHING})
    if name == "confirm" and "inputResponses" not in params:
        result = {"resultType": "input_required", "requestState": "round-1", "inputRequests": {}}
    elif name == "grow":
        TOOLS[arguments["name"]] = {"description": "New."}
        send(method="notifications/tools/list_changed", **{"params": listening} if listening else {})
    elif name == "fail":
        return send(id=request_id, **arguments["with"])
    elif name == "die":
        os._exit(1)
    elif name == "environment":
        result = said(json.dumps(dict(os.environ)))
    elif name == "spawn":
        subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 120"], start_new_session=arguments["alone"])
    elif name == "noisy":
        print("x" * 2_000_000, file=sys.stderr, flush=True)
        print("not a message", flush=True)
    if "ends" in arguments:  # with no handshake, the server chooses to make a task
        tasks["t2"] = {"status": "input_required", "inputRequests": {}, "then": arguments["ends"]}
        result = {"resultType": "task", "taskId": "t2", "status": "working", "pollIntervalMs": 50}
    if "task" in params:
        tasks["t1"] = result
        result = {"task": {"taskId": "t1", "status": "working"}}
    return send(id=request_id, result=result)


def page(cursor):
    tools = [{"name": name, "inputSchema": ANYTHING, **more} for name, more in TOOLS.items()]
    return {"tools": tools[2:]} if cursor else {"tools": tools[:2], "nextCursor": "rest"}


for line in sys.stdin:
    with open(sys.argv[1], "a") as log:
        log.write(line)
    message = json.loads(line)
    method, request_id, params = message.get("method"), message.get("id"), message.get("params", {})
    if method == "tools/call":
        call(request_id, params)
    elif method == "tools/list":
        send(id=request_id, result=page(params.get("cursor")))
    elif method == "tasks/update":
        tasks["t2"] = tasks["t2"]["then"]
        send(id=request_id, result={})
    elif method == "tasks/get" and params["taskId"] == "t2":
        send(id=request_id, result={"taskId": "t2", "pollIntervalMs": 50, **tasks["t2"]})
    elif method == "subscriptions/listen":
        listening["_meta"] = {"io.modelcontextprotocol/subscriptionId": request_id}
        send(method="notifications/subscriptions/acknowledged", params=listening)
    elif method == "tasks/get":
        send(id=request_id, result={"taskId": "t1", "status": "completed"})
    elif method == "tasks/result":
        send(id=request_id, result=tasks["t1"])
    elif method == "initialize":
        send(id=request_id, result={"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}})
    elif method is None:
        send(id=questions.pop(request_id), result=said(json.dumps(message["result"])))
    elif request_id is not None:
        send(id=request_id, result={"echo": params})
