"""How much data a holdout experiment needs. Events are counts, compared by the logarithm of their rate ratio.

With `n` events in all and a share `h` held out, that logarithm has a variance of 1 / (n h (1 - h)).
"""

import math
from statistics import NormalDist

import msgspec

from stayhand.model.errors import BadInput

POWER, ALPHA, EVEN = 0.8, 0.05, 0.5


class Sizing(msgspec.Struct, frozen=True, kw_only=True):
    effect: float
    per_day: float
    holdout: float
    power: float
    alpha: float
    events_per_arm: int  # if the arms were equal
    events_in_holdout: int
    events_in_agent_arm: int
    days: int  # to see `effect`
    days_for_small_arm: int  # until the smaller arm alone has `events_per_arm`, which is more than is needed
    days_given: float | None
    detectable_effect: float  # within `days_given`, or else within `days`


def size_experiment(
    effect: float,
    per_day: float,
    *,
    holdout: float = EVEN,
    days: float | None = None,
    power: float = POWER,
    alpha: float = ALPHA,
) -> Sizing:
    """`effect` is a relative change, up or down, and `per_day` counts the events of both arms."""
    _check("effect", abs(effect), 1e-6, 0.999999, "a share between 0 and 1, as in 0.04 for 4%")
    _check("holdout", holdout, 1e-6, 0.999999, "a share between 0 and 1, as in 0.1 for 10%")
    _check("power", power, 0.5, 0.999999, "at least 0.5 and below 1, as in 0.8")
    _check("alpha", alpha, 1e-9, 0.5, "above 0 and at most 0.5, as in 0.05")
    _check("per-day", per_day, 1e-6, 1e12, "a number of events above 0, and at most a trillion")
    if days is not None:
        _check("days", days, 1e-6, 1e6, "above 0, and at most a million")
    precision = (_errors_apart(power, alpha) / effect) ** 2
    split = holdout * (1 - holdout)
    events = precision / split
    needed = max(round(events / per_day), 1)
    return Sizing(
        effect=effect,
        per_day=per_day,
        holdout=holdout,
        power=power,
        alpha=alpha,
        events_per_arm=math.ceil(2 * precision),
        events_in_holdout=math.ceil(events * holdout),
        events_in_agent_arm=math.ceil(events * (1 - holdout)),
        days=needed,
        days_for_small_arm=max(round(2 * precision / (per_day * min(holdout, 1 - holdout))), 1),
        days_given=days,
        detectable_effect=detectable_effect((per_day * (days or needed) * split) ** -0.5, power, alpha),
    )


def detectable_effect(standard_error: float, power: float = POWER, alpha: float = ALPHA) -> float:
    """The smallest relative change that a two-sided test finds with this power."""
    return _errors_apart(power, alpha) * standard_error


def critical_value(alpha: float = ALPHA) -> float:
    return NormalDist().inv_cdf(1 - alpha / 2)


def _errors_apart(power: float, alpha: float) -> float:
    return critical_value(alpha) + NormalDist().inv_cdf(power)


def _check(name: str, value: float, least: float, most: float, expected: str) -> None:
    if not least <= value <= most:
        raise BadInput(f"--{name} must be {expected}, not {value:g}")
