import sys

import pytest

from stayhand import BadInput
from stayhand.settings import load_settings
from tests.notify.peers import SECRET

SMTP = {"host": "mail.example", "sender": "desk@example.com"}
WHOLE = {"smtp": SMTP, "webhook_secret": SECRET, "slack": {"bot_token": "x", "team_id": "T1"}}


def problem(settings):
    with pytest.raises(BadInput) as caught:
        load_settings(settings)
    return str(caught.value)


def test_every_kind_of_destination_loads():
    places = ["email", "slack:C0123", "slack:#ops", "https://hooks.example/a?b=c", "json://127.0.0.1/x"]
    given = {"people": {"ann": {"email": "ann@example.com"}}, "notify": {"page": [*places, " Ops <ops@example.com> "]}}
    assert load_settings(WHOLE | given).notify.page == [*places, "ops@example.com"]


@pytest.mark.parametrize(
    ("destination", "fix"),
    [
        ("emial", "expected `email`"),
        ("hooks.example/s3cret", "expected `email`"),
        ("a@example.com, b@example.com", "expected `email`"),
        ("a@example.com\nBcc: b@example.com", "expected `email`"),
        ("slack:", "slack:C0123ABCD"),
        ("http://hooks.example/s3cret", "use https://"),
        ("https://u:s3cret@hooks.example/", "no user name"),
        ("https://hooks.example:s3cret/", "expected one web address"),
        ("https://hooks.example/s3cret two", "expected one web address"),
        ("nosuchservice://s3cret", "Apprise cannot read"),
        ("json://", "Apprise cannot read"),
    ],
)
def test_a_bad_destination_is_refused_without_being_repeated(destination, fix, caplog):
    caplog.set_level(1)
    said = problem(WHOLE | {"notify": {"page": [destination]}})
    assert "notify.page[0]" in said and fix in said
    assert "s3cret" not in said + caplog.text


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"notify": {"hold": "a@example.com"}}, "needs the setting `smtp`"),
        ({"notify": {"hold": "slack:C1"}}, "needs the setting `slack`"),
        ({"notify": {"hold": "https://hooks.example"}}, "needs the setting `webhook_secret`"),
        ({"smtp": SMTP, "notify": {"hold": "email"}}, "nobody in `people` has an email"),
        ({"notify": {"approvals": "email"}}, "did you mean `approval`"),
        ({"webhook_secret": "hunter2"}, "at least 24 random bytes"),
        ({"secret_key": "short"}, "at least 32"),
        ({"public_url": "console.example"}, "expected a web address"),
        ({"public_url": "https://console.example/?a=b"}, "expected a web address"),
        ({"smtp": SMTP | {"host": "mail.example:587"}}, "the port goes in `port`"),
        ({"smtp": SMTP | {"sender": "desk"}}, "`sender` takes"),
        ({"smtp": SMTP | {"username": "u"}}, "both a username and a password"),
        ({"smtp": SMTP | {"username": "u", "password": "p", "security": "none"}}, "unencrypted"),
        ({"people": {"ann": {"email": "ann"}}}, "people.ann.email"),
        ({"people": {"ann": {"tenants": None}}}, "has nothing after it"),
    ],
)
def test_a_mistake_names_its_fix(settings, fix):
    assert fix in problem(settings)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "install stayhand[notify]" in problem({"notify": {"page": "json://127.0.0.1"}})


def test_a_mistake_in_a_file_names_its_line(tmp_path):
    (tmp_path / "s.yaml").write_text("notify:\n  page:\n    - json://127.0.0.1\n    - pager\n")
    assert "s.yaml:4: notify.page[1]" in problem(tmp_path / "s.yaml")


def test_variables_fill_in_what_the_file_leaves_out(monkeypatch):
    monkeypatch.setenv("STAYHAND_SMTP__PASSWORD", "s3cret")
    monkeypatch.setenv("STAYHAND_SMTP__HOST", "other.example")
    monkeypatch.setenv("STAYHAND_NOTIFY__PAGE", "json://127.0.0.1/s3cret")
    monkeypatch.setenv("STAYHAND_NOTIFY__HOLD", '["a@example.com", "b@example.com"]')
    settings = load_settings({"smtp": SMTP | {"username": "u"}})
    assert (settings.smtp.host, settings.smtp.password.get_secret_value()) == ("mail.example", "s3cret")
    assert (settings.notify.page, len(settings.notify.hold)) == (["json://127.0.0.1/s3cret"], 2)
    assert "s3cret" not in repr(settings)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("STAYHAND_NOTIFY__PAGE", "pager")
    assert problem(None).startswith("STAYHAND_NOTIFY__PAGE")
