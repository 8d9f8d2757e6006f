"""How far a rate that was counted may be from the true one."""

import math
from statistics import NormalDist


def wilson(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The two-sided Wilson score interval. With no trials, the rate could be anything."""
    _check(events, trials, confidence)
    if trials == 0:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (events + z * z / 2) / (trials + z * z)
    reach = z * math.sqrt(events * (trials - events) / trials + z * z / 4) / (trials + z * z)
    return 0.0 if events == 0 else centre - reach, 1.0 if events == trials else centre + reach


def upper_bound(events: int, trials: int, confidence: float = 0.95) -> float:
    """The exact (Clopper-Pearson) one-sided bound: about 3 in `trials` when no event was seen."""
    _check(events, trials, confidence)
    if events == trials:
        return 1.0
    low, high = 0.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_most(events, trials, middle) > 1 - confidence else (low, middle)
    return high


def _at_most(events: int, trials: int, rate: float) -> float:
    """The binomial distribution function. It sums the tail away from the mean, whose terms only shrink."""
    if events >= trials or rate <= 0:
        return 1.0
    if rate >= 1:
        return 0.0
    if events > trials * rate + 1:
        return 1 - _at_most(trials - events - 1, trials, 1 - rate)
    ways = math.lgamma(trials + 1) - math.lgamma(events + 1) - math.lgamma(trials - events + 1)
    total = term = math.exp(ways + events * math.log(rate) + (trials - events) * math.log1p(-rate))
    while events > 0 and term > total * 1e-17:
        term *= events * (1 - rate) / ((trials - events + 1) * rate)
        total, events = total + term, events - 1
    return total


def _check(events: int, trials: int, confidence: float) -> None:
    if not (0 <= events <= trials and 0 < confidence < 1):
        raise ValueError(f"there is no interval for {events} in {trials} at a confidence of {confidence}")
