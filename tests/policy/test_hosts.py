import pytest

from stayhand.policy.hosts import hosts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a](https://A.example/x) and <http://b.example|b>", "a.example b.example"),
        ("[https://a.example](https://b.example)", "a.example b.example"),
        ("https://good.example:pw@odd.example:8080/x", "odd.example"),
        ("[x](https://odd.example)@good.example", "odd.example good.example"),
        ("<a href='https://odd.example'@good.example>", "odd.example good.example"),
        ("[x](https://good.example\\@odd.example)", "odd.example good.example"),
        ("https://a.example/go?to=https://b.example", "a.example b.example"),
        ("See example.com. Or (example.org), **example.net**!", "example.com example.org example.net"),
        ("example.com--really", "example.com"),
        ("example.co.za/page", "example.co.za"),
        ("example&#46;com", "example.com"),
        ("exam\u200bple\u3002com", "example.com"),
        ("请访问example.com获取", "example.com"),
        ("https://Bücher.example and пример.рф", "bücher.example пример.рф"),
        ("https://good.example❤.test", "good.example❤.test"),
        ("https://good.example%2eodd.test", "good.example.odd.test"),
        ("“https://a.example” https://b.example…", "a.example b.example"),
        ("192.0.2.1/x and http://[2001:db8::1]/", "192.0.2.1 [2001:db8::1]"),
        ("report.pdf, v1.2, 3.50, e.g. ann@example.com", ""),
        ([None, {"a": "example.com"}, 5], "example.com"),
    ],
)
def test_links_as_people_write_them(text, expected):
    assert sorted(hosts(text)) == sorted(expected.split())


@pytest.mark.parametrize(("unit", "mebibytes"), [("a.", 16), ("https://", 2), ("a@", 2), ("\u0301\u0316", 4)])
def test_a_link_is_found_after_a_huge_text(unit, mebibytes):
    """In quadratic time, any of these would outlast the suite's timeout."""
    assert "example.org" in hosts(unit * (mebibytes * 2**20 // len(unit.encode())) + " example.org")


def test_links_are_found_wherever_they_stand_in_prose():
    text = "a.com starts it. Then: http:intranet/x,\n(b.org)\tc.net and/or //wiki end. www.d.io"
    assert set(hosts(text)) == {"a.com", "intranet", "b.org", "c.net", "wiki", "www.d.io"}
