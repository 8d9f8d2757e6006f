"""To CEL, `facts.frozen == true` is false of a null, a 1 or a "true". It should fail, as `facts.frozen` does."""

import re

STRING = re.compile("|".join(rf"[rR]{q}.*?{q}|{q}(?:\\.|[^\\])*?{q}" for q in ('"""', "'''", '"', "'")), re.DOTALL)

_ON_THE_RIGHT = r"(?P<before>[=!]=)(?=\s*(?P<open>\(\s*)?(?P<right>true|false)\b(?(open)\s*\)))"
_ON_THE_LEFT = r"(?:^|(?<=[(\[{,?:&|]))\s*(?P<opened>\(\s*)?(?P<left>true|false)(?(opened)\s*\))\s*(?P<after>[=!]=)"
_COMPARISON = re.compile(rf"{STRING.pattern}|//[^\n]*|{_ON_THE_RIGHT}|{_ON_THE_LEFT}", re.DOTALL)
# False is less than true, and neither can be put in order with anything else. The signs keep their width.
_AS_ORDER = {("==", "true"): ">=", ("==", "false"): "<=", ("!=", "true"): "< ", ("!=", "false"): "> "}
_MIRRORED = str.maketrans("<>", "><")


def strict_form(source: str) -> str:
    """The same expression, but failing where it compares true or false with anything else."""
    return _COMPARISON.sub(_as_order, source)


def _as_order(found: re.Match[str]) -> str:
    if found["before"]:
        return _AS_ORDER[found["before"], found["right"]]
    if found["after"]:
        return found[0][:-2] + _AS_ORDER[found["after"], found["left"]].translate(_MIRRORED)
    return found[0]
