import base64

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from stayhand import Effect, Money, NotDone, current
from tests.gate.desk import fate, rules, sqlite_only

pytestmark = sqlite_only

SECRET = "hunter2-correct-horse"
KEYED = {"secret_key": "k" * 32}
with_and_without_a_key = pytest.mark.parametrize("settings", [None, KEYED], ids=["no key", "key"])


@pytest.fixture
def everything(maria, tmp_path, caplog, capsys):
    """All that was shown, logged or stored."""

    def gather(*outcomes):
        exported = []
        maria.audit.export(exported.append)
        cards = [(str(card), card.to_dict()) for card in maria.actions()]
        shown = [(str(outcome), outcome.effect, outcome.why) for outcome in outcomes]
        files = [path.read_bytes() for path in tmp_path.glob("ledger.db*")]
        assert files
        return repr([shown, cards, exported, files, caplog.text, capsys.readouterr()])

    return gather


def fail(error):
    raise error


@with_and_without_a_key
@pytest.mark.parametrize("route", ["run", "approve"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (lambda password: {"set": f"to {password}"}, "done"),
        (lambda password: fail(NotDone(f"{password} is weak")), "failed"),
        (lambda password: fail(RuntimeError(f"could not set {password!r}")), "unknown"),
    ],
)
def test_a_secret_reaches_the_tool_and_nothing_else(make_gate, maria, everything, settings, route, body, status):
    gate, got = make_gate({"default": route}, settings=settings), []

    @gate.tool("final", secret="password", preview=lambda password: Effect(summary=password, details=[password]))
    def reset(password: str, note: str):
        got.append(password)
        return body(password)

    outcome = reset(SECRET, f"set it to {SECRET}")
    if route == "approve":
        maria.approve(outcome.id)
        gate.work()
    settled = gate.outcome(outcome.id)
    assert (settled.status, got) == (status, [SECRET])
    assert SECRET not in everything(outcome, settled)


@pytest.mark.parametrize("secret", [SECRET.encode(), {"token": SECRET}, [SECRET], SecretStr(SECRET)], ids=type)
def test_a_secret_of_any_type_is_masked_in_an_error(make_gate, everything, secret):
    @make_gate({"default": "run"}).tool("final", secret="key")
    def sign(key):
        raise NotDone(f"bad key {key.get_secret_value() if isinstance(key, SecretStr) else key}")

    assert SECRET not in everything(sign(secret))


class Login(BaseModel):
    password: str

    @field_validator("password")
    @classmethod
    def strong(cls, password):
        raise ValueError(f"{password} is too weak")


def test_a_secret_is_masked_when_validation_or_the_preview_fails(make_gate, everything):
    gate = make_gate(rules("*", secret=["login"]))

    @gate.tool("final")
    def validated(login: Login): ...

    @gate.tool("final", preview=lambda login: int(login))
    def previewed(login: str): ...

    outcomes = [previewed(SECRET), validated({"password": SECRET})]
    assert [outcome.code for outcome in outcomes] == ["preview_failed", "invalid_arguments"]
    assert SECRET not in everything(*outcomes)


@pytest.mark.parametrize(
    "field", ["reason_code", "justification", "contact", "phrase", "targets", "recipients", "consequences"]
)
def test_a_secret_is_masked_wherever_the_preview_puts_it(make_gate, everything, field):
    reset = make_gate().tool("final", name="reset", secret="pin", preview=lambda pin: Effect(**{field: pin}))
    assert SECRET not in everything(reset(lambda pin: None)(SECRET))


def test_a_secret_is_masked_in_the_requesters_words_and_the_far_sides_id(make_gate, everything):
    gate = make_gate({"default": "run"})

    @gate.tool("final", secret="password")
    def reset(password: str):
        current().note(request_id=f"reset/{password}")

    with gate.run(request=f"Make my password {SECRET}"):
        outcome = reset(SECRET)
    assert outcome.status == "done"
    assert SECRET not in everything(outcome)


@pytest.mark.parametrize(
    ("preview", "code"),
    [
        (lambda pin: Effect(amount=Money(pin, "GBP")), "invalid_arguments"),
        (lambda pin: Effect(restore={"pin": pin}), "preview_failed"),
    ],
    ids=["amount", "restore"],
)
def test_a_secret_given_as_an_amount_or_as_restore_data_is_refused_unseen(make_gate, everything, preview, code):
    reset = make_gate({"default": "run"}).tool("final", name="reset", secret="pin", preview=preview)(lambda pin: None)
    outcome = reset(SECRET)
    assert outcome.code == code
    assert SECRET not in everything(outcome)


def test_a_stored_secret_is_encrypted_and_not_merely_encoded(make_gate, maria):
    reset = make_gate(settings=KEYED).tool("final", name="reset", secret="password")(lambda password: None)
    assert SECRET.encode() not in base64.b64decode(maria.peek(reset(SECRET).id).record.call.sealed)


def test_a_pydantic_secret_needs_no_declaring(make_gate, everything):
    @make_gate({"default": "run"}).tool("final")
    def reset(password: SecretStr):
        return password.get_secret_value() == SECRET

    outcome = reset(SECRET)
    assert outcome.result is True
    assert SECRET not in everything(outcome)


@pytest.mark.parametrize(
    ("first", "second", "runs"),
    [(KEYED, KEYED, True), (None, None, False), (KEYED, None, False), (KEYED, {"secret_key": "x" * 32}, False)],
)
def test_only_a_gate_with_the_same_key_can_carry_out_a_delayed_secret(make_gate, maria, first, second, runs):
    got = []

    def reset(password: str):
        got.append(password)

    maria.approve(make_gate(settings=first).tool("final", secret="password")(reset)(SECRET).id)
    other = make_gate(settings=second)
    other.tool("final", secret="password")(reset)
    other.work()
    assert got == ([SECRET] if runs else [])


@with_and_without_a_key
def test_calls_that_differ_only_in_a_secret_are_different_calls(make_gate, settings):
    reset = make_gate({"default": "run"}, settings=settings).tool("final", name="reset", secret="pin")(lambda pin: None)
    assert [reset(pin).repeat for pin in (SECRET, SECRET, "another")] == [False, True, False]


@pytest.mark.parametrize("password", [SECRET, "users", "s"])
def test_a_secret_that_appears_in_another_argument_does_not_hide_it_from_the_policy(make_gate, password):
    gate = make_gate(rules("drop", tiers=[{"when": "args.table == 'users'", "route": "refuse"}, {"route": "run"}]))
    drop = gate.tool("final", name="drop", secret="password")(lambda table, password: None)
    assert drop("users", password).status == "refused"


def test_a_secret_in_a_body_does_not_hide_its_links(make_gate):
    tiers = [{"when": "size(effect.strangers) > 0", "route": "approve"}, {"route": "run"}]
    gate = make_gate(rules("post", effect={"links": ["hosts(args.body)"]}, tiers=tiers))
    post = gate.tool("final", name="post", secret="token")(lambda body, token: None)
    assert fate(post(f"https://example.net/?t={SECRET}", SECRET)) != "done"


def test_passing_a_target_as_a_secret_is_no_way_round_a_veto(make_gate, maria):
    gate = make_gate({"default": "hold"})

    @gate.tool("final", secret="password", preview=lambda table: Effect(targets=[table]))
    def drop(table: str, password: str): ...

    maria.cancel(drop("customers", SECRET).id)
    assert drop("customers", "customers").status in ("awaiting_approval", "refused")


class Attempts(BaseModel):
    attempts: int


@pytest.mark.parametrize("place", ["preview", "tool"])
@pytest.mark.parametrize("quote", [lambda text: Money(text, "GBP"), lambda text: Attempts(attempts=text)])
def test_an_error_that_cuts_a_long_secret_short_shows_neither_end(make_gate, everything, place, quote):
    token, gate = "Start0123456789" + "x" * 60 + "9876543210End", make_gate({"default": "run"})
    preview = (lambda token: quote(token)) if place == "preview" else None
    outcome = gate.tool("final", name="pay", secret="token", preview=preview)(lambda token: quote(token))(token)
    assert "***" in outcome.message
    assert "Start0" not in everything(outcome) and "210End" not in everything(outcome)
