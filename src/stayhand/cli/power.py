"""`stayhand power`: how long a holdout experiment must run."""

from typing import Annotated

import typer

from stayhand.cli.common import JsonOption, StoreOption, print_json
from stayhand.cli.screen import say
from stayhand.evidence.power import ALPHA, EVEN, POWER, size_experiment


def register(app: typer.Typer) -> None:
    app.command()(power)


def power(
    per_day: Annotated[float, typer.Option(help="Events a day, in both arms together.")],
    effect: Annotated[float, typer.Option(help="The relative change to detect: 0.04 is 4%.")] = 0.04,
    holdout: Annotated[float, typer.Option(help="The share that stays with people.")] = EVEN,
    days: Annotated[float | None, typer.Option(help="Also say what this many days can detect.")] = None,
    chance: Annotated[float, typer.Option("--power", help="The chance of finding a real change.")] = POWER,
    alpha: Annotated[float, typer.Option(help="The chance of a false alarm, two-sided.")] = ALPHA,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say how many events and days a holdout experiment needs. It reads no ledger."""
    sizing = size_experiment(effect, per_day, holdout=holdout, days=days, power=chance, alpha=alpha)
    if as_json:
        return print_json(sizing)
    say(f"To see a {abs(effect) * 100:g}% change takes about {sizing.days:,} days at {per_day:,g} a day.", "bold")
    if holdout == EVEN:
        say(f"That is {sizing.events_per_arm:,} events in each of two equal arms.")
    else:
        arms = f"{sizing.events_in_holdout:,} events in the holdout and {sizing.events_in_agent_arm:,} with the agent"
        say(f"With {holdout * 100:g}% held out, that is {arms}.")
        alone = f"the smaller arm alone would take {sizing.days_for_small_arm:,} days to reach that"
        say(f"Equal arms would need {sizing.events_per_arm:,} each; {alone}.")
    if days is not None:
        smallest = f"{sizing.detectable_effect:.1%}"
        say(f"{days:,g} days can detect a change of about {smallest}. A smaller one is missed more often.", "bold")
    test = f"{chance * 100:g}% power and a two-sided test at {alpha * 100:g}%"
    return say(f"This assumes {test}, with independent events. Accounts that repeat need longer.", "dim")
