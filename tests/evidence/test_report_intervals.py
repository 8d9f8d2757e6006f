import pytest

from stayhand.evidence.intervals import upper_bound, wilson

stats = pytest.importorskip("scipy.stats")

CASES = [(0, 1), (1, 1), (0, 300), (1, 2), (3, 20), (19, 20), (81, 5800), (5719, 5800), (2, 10**6), (400_000, 10**6)]


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
@pytest.mark.parametrize(("events", "trials"), CASES)
def test_they_agree_with_scipy(events, trials, confidence):
    two_sided = stats.binomtest(events, trials).proportion_ci(confidence, "wilson")
    assert wilson(events, trials, confidence) == pytest.approx(tuple(two_sided), abs=1e-12)
    exact = 1 if events == trials else stats.beta.ppf(confidence, events + 1, trials - events)
    assert upper_bound(events, trials, confidence) == pytest.approx(exact, rel=1e-6)


def test_with_no_trials_the_rate_could_be_anything():
    assert (wilson(0, 0), upper_bound(0, 0)) == ((0, 1), 1)


def test_more_events_than_trials_is_refused():
    with pytest.raises(ValueError, match="3 in 2"):
        wilson(3, 2)
