import pytest

from stayhand import Effect, Run
from stayhand.policy.judging import find_strangers
from stayhand.policy.loading import load_policy
from stayhand.policy.strangers import Names

LOOKALIKES = ["jo.ann@example.com", "nn@example.com", "ann@example.com.au", "ann@example.co", "example.com", "1234"]


def strangers(policy, names, request=None, known=()):
    return find_strangers(load_policy(policy), Run(id="r", request=request), Effect(recipients=names), Names(known))


@pytest.mark.parametrize(
    ("policy", "run"),
    [
        ({"known": ["ann@example.com", "123456"]}, {}),
        ({}, {"known": ["Ann@example.com", "123456"]}),
        ({"known_from": "['ann@example.com', '123456']"}, {}),
        ({"trust_request": True}, {"request": "Pay 123456 and tell <ann@example.com>."}),
    ],
)
def test_names_match_whole_and_in_any_case(policy, run):
    assert strangers(policy, ["ANN@example.com", "123456", *LOOKALIKES], **run) == LOOKALIKES


def test_a_request_is_not_trusted_by_default():
    assert strangers({}, ["ann@example.com"], request="tell ann@example.com") == ["ann@example.com"]


def test_a_star_stands_for_part_of_one_name():
    odd = ["a@example.com.test", "a@notexample.com", "a@odd.test@example.com", "odd.test/.example.org", "example.org"]
    assert strangers({"known": ["*@example.com", "*.example.org"]}, ["a@example.com", "a.b.example.org", *odd]) == odd
