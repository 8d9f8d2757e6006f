"""Rules that name no tool of Claude Code. The call that one was meant for would quietly fall to `"*"`."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from stayhand.model.errors import PolicyError
from stayhand.model.text import did_you_mean
from stayhand.policy.rules import Policy, is_glob

# Claude Code adds tools often, so a name that is not here is only ever doubted.
BUILT_IN = frozenset(
    """Agent AskUserQuestion Bash CronCreate CronDelete CronList Edit EnterPlanMode EnterWorktree ExitPlanMode
    ExitWorktree Glob Grep LSP ListMcpResourcesTool Monitor MultiEdit NotebookEdit PowerShell Read ReadMcpResourceTool
    ScheduleWakeup SendMessage Skill Task TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite
    ToolSearch WebFetch WebSearch Workflow Write""".split()  # noqa: SIM905
)
_MCP = "mcp__"
_MCP_NAME = re.compile(r"mcp__(?P<server>.+?)__(?P<tool>.+)")


def refuse_permission_patterns(policy: Policy) -> None:
    """Claude Code's settings spell rules in two ways that could never match here."""
    for rule in policy.rules:
        if "(" in rule:
            fix = "name the tool alone, and put the condition in a tier's `when`"
        elif rule.startswith(_MCP) and rule.count("__") == 1 and not is_glob(rule):
            fix = f'for all of that server\'s tools, write "{rule}__*"'
        else:
            continue
        raise PolicyError(f"the policy's rule `{rule}` can match no tool; {fix}")


def doubts(policy: Policy) -> Iterator[str]:
    """What can be said before any call. The names of MCP tools are not known until then."""
    for rule in _unknown_rules(policy):
        if not rule.startswith(_MCP):
            advice = did_you_mean(rule.capitalize(), sorted(BUILT_IN))
            yield f"The rule `{rule}` names no tool that Claude Code is known to have; {advice}"


def misspelt_rule(policy: Policy, tool: str) -> str | None:
    """A rule that was probably meant for this tool, which has none under its own name."""
    if tool in policy.rules:
        return None
    without_server = tool.rpartition("__")[2]
    names = [rule for rule in _unknown_rules(policy) if rule == without_server or _a_slip_apart(rule, tool)]
    globs = [rule for rule in policy.rules if _glob_just_misses(rule, tool, policy.rule(tool).name or "")]
    return next(iter(names + globs), None)


def _glob_just_misses(glob: str, tool: str, taken_by: str) -> bool:
    """By a slip in the server's name, or in the word that the tool's starts with."""
    ours, theirs = _MCP_NAME.fullmatch(glob), _MCP_NAME.fullmatch(tool)
    if not (ours and theirs and is_glob(glob)) or fnmatchcase(tool, glob):
        return False
    if not glob.startswith(_stem(taken_by)):  # its own rule already tells the two apart
        return False
    if ours["server"] != theirs["server"]:
        return _a_slip_apart(ours["server"], theirs["server"]) and fnmatchcase(theirs["tool"], ours["tool"])
    word = _stem(ours["tool"]).rstrip("_")
    starts = "_".join(theirs["tool"].split("_")[: word.count("_") + 1])
    return len(word) > 3 and word != starts and _a_slip_apart(word, starts)  # `get` and `set` are both meant


def _stem(glob: str) -> str:
    return re.split(r"[*?[]", glob)[0]


def _unknown_rules(policy: Policy) -> list[str]:
    return [rule for rule in policy.rules if rule not in BUILT_IN and not is_glob(rule)]


def _a_slip_apart(one: str, other: str) -> bool:
    """One letter added, dropped, changed or moved. A ratio of likeness would take a server's tools for each other."""
    return not _shortened(one).isdisjoint(_shortened(other))


def _shortened(name: str) -> set[str]:
    letters = re.sub(r"[\W_]", "", name).casefold()
    return {letters[:at] + letters[at + 1 :] for at in range(len(letters) + 1)}
