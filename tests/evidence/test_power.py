import json

import numpy as np
import pytest
from statsmodels.stats.rates import power_poisson_ratio_2indep

from stayhand.cli import main
from stayhand.evidence.power import size_experiment
from stayhand.evidence.report.experiment import Arm, estimate


def power(capsys, options):
    with pytest.raises(SystemExit) as ended:
        main(["power", *options.split()])
    out, err = capsys.readouterr()
    return ended.value.code, " ".join((out + err).split())


def test_the_worked_figures(capsys):
    even = json.loads(power(capsys, "--effect 0.04 --per-day 200 --days 42 --json")[1])
    assert (round(even["events_per_arm"], -2), even["days"], round(even["detectable_effect"], 2)) == (9800, 98, 0.06)
    tenth = json.loads(power(capsys, "--effect 0.04 --per-day 200 --holdout 0.1 --json")[1])
    assert (tenth["days"], round(tenth["days_for_small_arm"], -1)) == (273, 490)
    assert tenth["detectable_effect"] == pytest.approx(0.04, rel=0.01)
    assert "4% change takes about 273 days" in power(capsys, "--effect 0.04 --per-day 200 --holdout 0.1")[1]


@pytest.mark.parametrize(
    "bad", ["--effect 4", "--effect 0", "--effect nan", "--holdout 10", "--holdout 0", "--days -1", "--per-day inf"]
)
def test_a_figure_out_of_range_names_its_option(capsys, bad):
    code, said = power(capsys, f"--per-day 200 {bad}")
    assert code == 2
    assert f"{bad.split()[0]} must be" in said


@pytest.mark.parametrize(("holdout", "chance", "alpha"), [(0.5, 0.8, 0.05), (0.1, 0.8, 0.05), (0.3, 0.9, 0.01)])
@pytest.mark.parametrize("effect", [0.04, -0.04, 0.01])
def test_the_size_has_the_power_that_statsmodels_finds(effect, holdout, chance, alpha):
    size = size_experiment(effect, 200, holdout=holdout, power=chance, alpha=alpha)
    agent, held = size.events_in_agent_arm, size.events_in_holdout
    theirs = power_poisson_ratio_2indep(
        1 + effect, 1, agent, nobs_ratio=held / agent, value=1, alpha=alpha, alternative="two-sided"
    )
    assert theirs.power == pytest.approx(chance, abs=0.016)


@pytest.mark.parametrize("holdout", [0.5, 0.1])
@pytest.mark.parametrize(("effect", "found"), [(0.04, 0.8), (-0.04, 0.8), (0, 0.05)])
def test_simulated_experiments_have_the_stated_power_and_coverage(holdout, effect, found):
    events, random = 200 * size_experiment(0.04, 200, holdout=holdout).days, np.random.default_rng(8)
    counts = random.poisson([events * (1 - holdout) * (1 + effect), events * holdout], (10_000, 2)).tolist()
    results = [estimate(Arm(a, a, a), Arm(h, h, h), 1 - holdout) for a, h in counts]
    assert np.mean([not r.low <= 0 <= r.high for r in results]) == pytest.approx(found, abs=0.025 if effect else 0.007)
    assert np.mean([r.low <= effect <= r.high for r in results]) == pytest.approx(0.95, abs=0.007)
