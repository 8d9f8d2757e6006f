"""Two calls have the same arguments. Are they surely the same call? If not, the second gets no answer of the first's.

An opened run or an account settles it. With neither, a context, a live object or the run's actor may be all that says
whose each call is.
"""

import re

from stayhand.model.action import Call
from stayhand.model.run import Run
from stayhand.model.values import canonical

_COUNTED_ID = re.compile(r".{1,8}|.*[_:-][0-9]{1,4}")  # as `call_0`, which starts again in each conversation


def same_run(one: Call, other: Call) -> bool:
    return (one.gate, one.run.id, one.run.tenant) == (other.gate, other.run.id, other.run.tenant)


def same_caller(earlier: Call, call: Call) -> bool:
    if same_run(earlier, call) and (not call.run.implicit or earlier.carried == call.carried):
        return True
    if earlier.owner or call.owner:
        return earlier.owner == call.owner
    # Across runs even the same object proves nothing: it may stand for whoever is signed in.
    same_person = _person(earlier.run) == _person(call.run)
    return same_person and not (earlier.carried or call.carried)


def same_request(earlier: Call, call: Call) -> bool:
    """For two with one call id in one run. Everyone shares the implicit run, where a counted id needs more."""
    if not call.run.implicit or earlier.carried == call.carried or not _COUNTED_ID.fullmatch(call.call_id or ""):
        return True
    return call.conversation is not None and earlier.conversation == call.conversation


def other_objects(earlier: Call, call: Call) -> bool:
    """An object that is an argument, such as a stream, may ask for something else. `self` only says where to act."""
    as_argument = call.handles and any(name in call.arguments and name not in call.secret for name in call.objects)
    if earlier.origin != call.origin:  # so they cannot be compared
        return bool(as_argument) and (call.run.implicit or not same_run(earlier, call))
    return earlier.handles != call.handles and bool(as_argument or not earlier.effect.targets)


def _person(run: Run) -> tuple[object, ...]:
    return run.actor, run.acts_as, canonical(run.facts)
