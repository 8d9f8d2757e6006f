"""Who is known to a run, and so who is a stranger. Names match whole, never by substring."""

import re
from collections.abc import Iterable

from stayhand.model.effect import Effect
from stayhand.model.run import Run

_ONE_PART = r"[^\s@,;<>/\\:\"()?#]*"  # what `*` may stand for: never enough to smuggle in a second address


class Names:
    def __init__(self, names: Iterable[str], *, globs: bool = False) -> None:
        self._exact = {name.strip().lower() for name in names}
        patterns = [
            ".*" if name == "*" else _ONE_PART.join(map(re.escape, name.split("*")))
            for name in self._exact
            if globs and "*" in name
        ]
        self._pattern = re.compile("|".join(patterns)) if patterns else None

    def __contains__(self, name: str) -> bool:
        return name in self._exact or bool(self._pattern and len(name) < 500 and self._pattern.fullmatch(name))


def destinations(effect: Effect) -> list[str]:
    return list(dict.fromkeys([*effect.recipients, *effect.links]))


def named_in(run: Run, name: str) -> bool:
    """Whether the request holds the whole name: `bob@x.com` is not in `rob.bob@x.com.au`."""
    request = (run.request or "").lower()
    whole = rf"(?<![\w@.+%-])(?<!\w'){re.escape(name)}(?![\w@+%-]|[.'][\w-]*@|\.\w)"
    return name in request and re.search(whole, request) is not None
