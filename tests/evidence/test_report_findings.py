"""Each finding, on a ledger built to show it and on one built to come close."""

import random
import statistics

import pytest

from stayhand.evidence.report import growth
from stayhand.evidence.report.spread import Spread
from stayhand.ledger import tallies
from stayhand.model.instants import to_instant
from tests.evidence.report_ledgers import DAY, START, found, report_of, rows


def test_the_worked_case_is_a_rubber_stamp_and_mostly_waiting(sqlite_store):
    def write(books):
        for n in range(5800):
            off = n % 3 - 1
            at = n // 200 * DAY + n % 200 * 120
            books.asked(at, reading=2.4 + off, wait=252 + 40 * off, work=148, approved=n >= 81)
        for n in range(21):
            books.by_hand(-30 * DAY, took=120 + n)

    report = report_of(sqlite_store, write)
    (stamp,), (waiting,), (needless,) = (found(report, k) for k in ("rubber_stamp", "waiting", "could_stop_asking"))
    assert report.findings[0] == stamp
    assert stamp.detail == "5,719 of 5,800 were approved (98.6%), after a median 2.4s of reading."
    assert waiting.headline == "cancel: 4m 12s of the median 6m 40s is waiting."
    assert "By hand it takes 2m 10s" in waiting.detail
    assert waiting.level == "problem"
    assert needless.figures["saved_per_day"] == 200
    assert needless.figures["missed_at_most"] == pytest.approx(0.0168, abs=1e-4)
    assert "not what a closer reading would" in needless.detail


@pytest.mark.parametrize(("approved", "reading", "stamp"), [(96, 4.9, True), (95, 1, False), (100, 5, False)])
def test_a_stamp_is_over_95_percent_and_under_5_seconds(sqlite_store, approved, reading, stamp):
    report = report_of(sqlite_store, lambda b: [b.asked(n, reading=reading, approved=n < approved) for n in range(100)])
    assert bool(found(report, "rubber_stamp")) == stamp


def test_calls_and_answers_are_counted_apart_for_each_tool_tier_and_approver(sqlite_store):
    def write(books):
        for tool, tier, by, calls in [
            ("cancel", "big", "ann", 4),
            ("cancel", "usual", "bo", 2),
            ("tag", "big", "bo", 1),
        ]:
            for _ in range(calls):
                books.asked(0, tool=tool, tier=tier, by=by)

    report = report_of(sqlite_store, write)
    for by_tool, by_tier, count in [("tools", "tiers", "calls"), ("approvals", "approvals_by_tier", "answers")]:
        assert [(row["tool"], row[count]) for row in rows(report, by_tool)] == [("cancel", 6), ("tag", 1)]
        assert [(row["tier"], row[count]) for row in rows(report, by_tier)] == [("big", 4), ("usual", 2), ("big", 1)]
    assert [(row["approver"], row["answers"]) for row in rows(report, "approvers")] == [("ann", 4), ("bo", 3)]


def test_an_answer_with_no_opening_has_no_reading_time(store):
    report = report_of(store, lambda books: [books.asked(n, reading=None) for n in range(40)])
    (row,) = rows(report, "approvals")
    assert (row["median_reading"], row["unopened"]) == (None, 40)
    assert not found(report, "rubber_stamp")
    assert "40 of 40 answers came without" in found(report, "unopened")[0].headline


def test_one_careless_approver_is_named_among_careful_ones(sqlite_store):
    def write(books):
        for n in range(100):
            books.asked(n, by="omar", reading=1) if n < 35 else books.asked(n, reading=40)

    (stamp,) = found(report_of(sqlite_store, write), "rubber_stamp")
    assert stamp.figures["approver"] == "omar"


def test_too_little_data_is_said_and_nothing_is_concluded(store):
    empty = report_of(store, lambda books: None)
    assert [f.kind for f in empty.findings] == ["too_little_data"]
    few = report_of(store, lambda books: [books.asked(n, reason="price") for n in range(5)])
    assert {f.kind for f in few.findings} == {"too_little_data"}
    assert len(few.findings) == 3


@pytest.mark.parametrize(("answers", "rejected", "could"), [(148, 0, False), (149, 0, True), (300, 6, False)])
def test_a_tier_could_stop_asking_only_if_the_bound_is_low(sqlite_store, answers, rejected, could):
    report = report_of(sqlite_store, lambda b: [b.asked(n, reading=30, approved=n >= rejected) for n in range(answers)])
    assert bool(found(report, "could_stop_asking")) == could


def test_position_counts_all_of_an_approvers_answers_and_starts_again_after_a_rest(store, monkeypatch):
    monkeypatch.setattr(tallies, "_ACTIONS_A_PAGE", 7)
    monkeypatch.setattr(tallies, "_EVENTS_A_PAGE", 11)

    def write(books):
        for day in range(2):
            for n in range(10):  # a shift across midnight
                books.asked(day * DAY + (10 + n) * 3600, tool="refund" if n < 3 else "cancel", reading=30 - n)

    report = report_of(store, write, tool="cancel")
    assert report.actions == 14
    assert [(r["position"], r["answers"], r["median_reading"]) for r in rows(report, "positions")] == [
        ("1-5", 4, 26.5),
        ("6-10", 10, 23),
    ]


def test_eight_more_a_day_are_traced_to_their_reason_code(sqlite_store):
    def write(books):
        for day in range(28):
            counts = {"price": 110, "other": 60, "mistake": 10, "no_help": 20 + 8 * (day >= 14)}
            for reason, count in counts.items():
                for n in range(count):
                    books.call(day * DAY + n, reason=reason)

    (rise,) = found(report_of(sqlite_store, write), "growth")
    assert rise.headline == "cancel: 8 more a day for the reason no_help."
    assert (rise.figures["since"], rise.figures["all_reasons_more_per_day"]) == ("2026-11-16", 8)


def test_growth_in_every_reason_is_traced_to_none(sqlite_store):
    def write(books):
        for day in range(28):
            for n in range(40 if day >= 14 else 20):
                books.call(day * DAY + n, reason="price" if n % 4 else "other")

    report = report_of(sqlite_store, write)
    assert not found(report, "growth")
    assert found(report, "untraced_growth")[0].headline == "cancel went from 20 to 40 a day around 2026-11-16."


def test_work_that_moves_from_people_to_the_agent_is_no_growth(store):
    def write(books):
        for day in range(28):
            for n in range(12):
                (books.call if day >= 14 and n else books.by_hand)(day * DAY + n, reason="price")

    report = report_of(store, write)
    assert not found(report, "growth")
    assert rows(report, "reasons")[0]["change"] == 0


def test_chance_weekends_and_uneven_days_are_seldom_taken_for_growth():
    numpy = pytest.importorskip("numpy")
    chance, alarms = numpy.random.default_rng(1), 0
    for _ in range(200):
        busy = chance.gamma(25, 1 / 25, 42) * ([1, 1, 1, 1, 1, 0.3, 0.3] * 6)
        series = {code: chance.poisson(rate * busy).tolist() for code, rate in {"a": 100, "b": 20, "c": 0.5}.items()}
        alarms += any(growth._rises(series, 42))
    assert alarms <= 10


def test_a_period_and_a_tenant_narrow_every_table(store):
    def write(books):
        for day in range(3):
            books.asked(day * DAY, by=f"of day {day}")
            books.asked(day * DAY, by="elsewhere", tenant="globex")

    since, until = to_instant(START + DAY), to_instant(START + 2 * DAY)
    report = report_of(store, write, since=since, until=until, tenants=["acme"])
    assert report.actions == 1
    assert [row["approver"] for row in rows(report, "approvers")] == ["of day 1"]
    assert report_of(store, lambda books: None, tenants=[]).actions == 0


def test_codes_that_a_model_makes_up_cannot_grow_the_report_without_end(sqlite_store):
    report = report_of(sqlite_store, lambda books: [books.call(n, reason=f"because {n}") for n in range(300)])
    assert len(rows(report, "reasons")) == 201
    assert sum(row["done"] for row in rows(report, "reasons")) == 300


@pytest.mark.parametrize("size", [2, 3, 10, 101])
def test_quantiles_agree_with_the_standard_library(size):
    values, spread = random.Random(size).choices(range(20), k=size), Spread()
    spread.add_joined(",".join(str(value * 1000) for value in values))
    assert spread.median() == statistics.median(values)
    assert spread.quantile(0.9) == pytest.approx(statistics.quantiles(values, n=10, method="inclusive")[-1])
    assert spread.quantile(1) == max(values)
