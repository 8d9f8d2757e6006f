"""`hook`, which Claude Code runs, and the commands that set it up."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from stayhand.cli.common import StoreOption, on_same_store
from stayhand.hook import STARTER_POLICY, gate_name
from stayhand.model.errors import BadInput
from stayhand.model.text import visible

PolicyOption = Annotated[Path | None, typer.Option(help="Your own policy, in place of the starter policy.")]
ProjectOption = Annotated[Path | None, typer.Option(help="For this project's folder only, not for all of yours.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(invoke_without_command=True)
    group.callback()(hook)
    group.command()(install)
    group.command()(uninstall)
    group.command("policy")(print_policy)
    app.add_typer(group, name="hook")


def hook(context: typer.Context, policy: PolicyOption = None, store: StoreOption = None) -> None:
    """Guard Claude Code. With no command, answer one of its events from standard input."""
    if context.invoked_subcommand is None:
        from stayhand.hook.process import answer_event

        raise typer.Exit(answer_event(str(policy) if policy else None, store))
    if policy or store:
        raise BadInput(f"put the options after `{context.invoked_subcommand}`")


def install(project: ProjectOption = None, policy: PolicyOption = None, store: StoreOption = None) -> None:
    """Add the hook to Claude Code's settings."""
    from stayhand.hook import installing, tool_names
    from stayhand.policy.loading import load_policy

    # A hook that cannot work would block every tool, so find that out now.
    if not (find_spec("tree_sitter") and find_spec("tree_sitter_bash")):
        raise BadInput("the hook needs an extra: install stayhand[hook]")
    loaded = load_policy(policy or STARTER_POLICY)
    tool_names.refuse_permission_patterns(loaded)
    path = installing.settings_file(project)
    changed = installing.install(path, installing.hook_command(policy, store))
    print(
        visible(f"{'Installed' if changed else 'Already installed'} in {path}, with {policy or 'the starter policy'}.")
    )
    listing = on_same_store(f"stayhand list --all --gate {gate_name(policy)}", store)
    print(visible(f"From the next session on, see its calls with: {listing}"))
    for doubt in tool_names.doubts(loaded):
        print(visible(doubt))
    if installing.switched_off(path):
        print("It will not run until you remove `disableAllHooks` from that file.")
        raise typer.Exit(1)


def uninstall(project: ProjectOption = None) -> None:
    """Take the hook out of Claude Code's settings."""
    from stayhand.hook import installing

    path = installing.settings_file(project)
    print(visible(f"{'Removed from' if installing.install(path, None) else 'It is not installed in'} {path}."))


def print_policy() -> None:
    """Print the starter policy, to begin your own from."""
    print(Path(STARTER_POLICY).read_text("utf-8"), end="")
