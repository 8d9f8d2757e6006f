import asyncio
import email
import email.policy
import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stayhand import BadInput
from stayhand.kits.email import Email
from tests.postgres_server import free_port

SENDER = "Café Support <help@example.com>"


class Mailbox:
    def __init__(self):
        self.received, self.reply, self.delay, self.quits = [], "250 OK", 0, 0

    async def handle_QUIT(self, server, session, envelope):
        self.quits += 1
        return "221 Bye"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        await asyncio.sleep(self.delay)
        if self.reply is None:
            server.transport.abort()
        return self.reply or "250 OK"


@pytest.fixture
def serve():
    servers = []

    def start(**options):
        servers.append(Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), ready_timeout=60, **options))
        servers[-1].start()
        return servers[-1].handler, {"sender": SENDER, "host": "127.0.0.1", "port": servers[-1].port}

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def gate(make_gate):
    return make_gate()


@pytest.fixture
def released(gate, clock):
    def release(outcome):
        clock.advance(seconds=91)
        gate.work()
        return gate.outcome(outcome.id)

    return release


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


def test_it_is_held_then_sent_once_to_exactly_those_in_the_effect(gate, serve, released):
    mailbox, server = serve()
    send, body = Email(gate, **server).send_email, "Voilà https://Docs.example.org/a\n.\nand shop.example.net\n"
    call = (
        '"B, A" <a@example.com>, b@example.com',
        "Café www.example.io",
        body,
        ["A@example.com", "c@example.com"],
        "d@example.com",
    )
    outcome = send(*call)
    gate.work()
    assert outcome.status == "held" and mailbox.received == []
    assert set(outcome.effect.links) == {"www.example.io", "docs.example.org", "shop.example.net"}
    result = released(outcome).unwrap()
    assert send(*call).repeat
    (envelope,) = mailbox.received
    assert envelope.rcpt_tos == outcome.effect.recipients == [f"{who}@example.com" for who in "abcd"]
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert message["Message-ID"] == result["message_id"] == f"<{outcome.id}@example.com>"
    assert (message["From"], message["Subject"]) == (SENDER, call[1])
    assert message.get_content().replace("\r\n", "\n") == body
    assert b" d@example.com" not in envelope.content and envelope.content.isascii()


def test_a_cancelled_message_never_goes_and_many_hidden_recipients_ask(gate, serve, released, maria):
    mailbox, server = serve()
    send = Email(gate, **server).send_email
    outcome = send("a@example.com", "s", "b")
    maria.cancel(outcome.id)
    assert send([], "s", "b", bcc=[f"{number}@example.com" for number in range(1000)]).status == "awaiting_approval"
    assert released(outcome).status == "cancelled" and mailbox.received == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"subject": "Hi\r\nBcc: x@example.org"},
        {"subject": "Hi\u2028Bcc: x@example.org"},
        {"subject": "=?utf-8?q?Hi=0ABcc:_x@example.org?="},
        {"to": "a@example.com\nBcc: x@example.org"},
        {"to": "a@example.com x@example.org"},
        {"to": "a@example.com <x@example.org>"},
        {"to": "x%example.org@example.com"},
        {"to": '"x@example.org"@example.com'},
        {"to": "a@"},
        pytest.param({"to": "a@" + "x." * 125 + "com"}, id="255 characters"),
        {"to": "a@-example.com"},
        {"to": "a@example-.com"},
        {"to": "maria"},
        {"to": []},
        {"bcc": "a@exämple.com"},
    ],
    ids=ascii,
)
def test_what_could_mislead_is_refused(gate, wrong):
    send = Email(gate, sender=SENDER, host="127.0.0.1", port=free_port()).send_email
    outcome = send(**{"to": "a@example.com", "subject": "s", "body": "b"} | wrong)
    assert (outcome.status, outcome.code) == ("refused", "preview_failed")


def test_if_one_recipient_is_refused_nobody_gets_it(gate, serve, released):
    mailbox, server = serve()
    outcome = released(Email(gate, **server).send_email("a@example.com", "s", "b", cc="nobody@example.com"))
    assert outcome.status == "failed" and "nobody@example.com (550 No such user)" in outcome.message
    assert (mailbox.received, mailbox.quits) == ([], 1)


@pytest.mark.parametrize(("reply", "status"), [("554 Spam", "failed"), ("451 Later", "failed"), (None, "unknown")])
def test_a_refusal_is_told_from_a_lost_answer(gate, serve, released, reply, status):
    mailbox, server = serve()
    mailbox.reply = reply
    outcome = released(Email(gate, **server).send_email("a@example.com", "s", "b"))
    assert released(outcome).status == status and len(mailbox.received) == 1


@pytest.mark.parametrize("invites", [False, True], ids=["before the message", "within it"])
def test_a_connection_lost_before_the_closing_dot_is_a_clean_failure(gate, serve, released, monkeypatch, invites):
    async def hang_up(server, argument):
        if invites:
            await server.push("354 Go on")
        server.transport.abort()

    monkeypatch.setattr(SMTP, "smtp_DATA", hang_up)
    outcome = released(Email(gate, **serve()[1]).send_email("a@example.com", "s", "word " * 2_000_000))
    assert outcome.status == "failed" and "Nothing was sent" in outcome.message


def test_the_answer_to_the_whole_message_is_waited_for_longer(gate, serve, released):
    mailbox, server = serve()
    mailbox.delay = 3
    assert released(Email(gate, **server, timeout=2).send_email("a@example.com", "s", "b")).status == "done"


def test_a_long_message_arrives_whole_and_one_too_large_is_not_handed_over(gate, serve, released):
    mailbox, server = serve(data_size_limit=400_000)
    send, body = Email(gate, **server).send_email, ".\n" * 40_000 + "é" * 2000 + "\n"
    assert released(send([], "s", body, bcc="a@example.com")).status == "done"
    message = email.message_from_bytes(mailbox.received[0].content, policy=email.policy.default)
    assert (message["To"], message.get_content().replace("\r\n", "\n")) == ("undisclosed-recipients:;", body)
    assert "or the size: 552" in released(send("a@example.com", "s", body * 4)).message


def test_a_password_that_smtplib_cannot_send_is_refused_at_once(gate):
    with pytest.raises(BadInput, match="must be ASCII"):
        Email(gate, sender=SENDER, host="localhost", username="me", password="pässword")


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_the_certificate_is_verified(gate, serve, released, certificate, security):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    mailbox, server = serve(
        authenticator=lambda *given: AuthResult(success=given[-1].password == b"right", handled=False),
        auth_require_tls=False,
        **{"tls_context" if security == "starttls" else "ssl_context": context},
    )
    trusting = ssl.create_default_context(cafile=certificate)

    def send(name, **options):
        kit = Email(gate, **server, security=security, username="me", name=name, **options)
        return released(kit.send_email("a@example.com", "s", "b"))

    assert "CERTIFICATE_VERIFY_FAILED" in send("untrusted", password="right").message
    assert send("mistaken", password="wrong", ssl_context=trusting).status == "failed"
    assert send("trusted", password="right", ssl_context=trusting).status == "done"
    assert len(mailbox.received) == 1


def test_a_server_that_is_down_is_a_clean_failure(gate, released):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        mail = Email(gate, sender=SENDER, host="127.0.0.1", port=not_listening.getsockname()[1])
        assert released(mail.send_email("a@example.com", "s", "b")).status == "failed"


def test_it_never_falls_back_to_plain_text(gate, serve, released):
    mailbox, server = serve()
    outcome = released(Email(gate, **server, security="starttls").send_email("a@example.com", "s", "b"))
    assert (outcome.status, mailbox.received, mailbox.quits) == ("failed", [], 1)


def test_off_loopback_the_default_is_encrypted(gate):
    remote = {"sender": SENDER, "host": "mail.invalid"}  # nothing here connects
    assert Email(gate, **remote).security == "starttls"
    assert Email(gate, **remote, port=465, name="other").security == "tls"
    with pytest.raises(BadInput, match="unencrypted"):
        Email(gate, **remote, security="none", username="me", password="p")


@pytest.mark.parametrize(
    "subject",
    [
        "Rückerstattung für Bestellung 4711: Gebühren, Überweisung und nächste Schritte für Sie",
        "ご注文の返金について" * 12,
        "é  a😀" + "y" * 30 + "?= é😀, ",
        "a" + " " * 200 + "b",
        "x" * 5000,
        "A plain subject, which is long enough to be folded; " * 3 + "the end",
        "",
    ],
    ids=["German", "Japanese", "spaces among encoded words", "spaces", "one word", "plain", "empty"],
)
def test_a_subject_arrives_as_it_was_written_in_lines_that_any_reader_decodes(gate, serve, released, subject):
    mailbox, server = serve()
    released(Email(gate, **server).send_email("a@example.com", subject, "b")).unwrap()
    content = mailbox.received[0].content
    lines = content.partition(b"\r\n\r\n")[0].split(b"\r\n")
    assert all(line.strip() and len(line) <= 76 for line in lines), lines
    assert email.message_from_bytes(content, policy=email.policy.default)["Subject"] == subject


@pytest.mark.parametrize("name", ["Billing, " * 10 + "London", "Müller, Hans"], ids=["long", "not ASCII"])
def test_commas_keep_their_meaning_in_folded_addresses(gate, serve, released, name):
    mailbox, server = serve()
    to = [f"{'a' * length}@mail.example.com" for length in range(59, 64)]
    mail = Email(gate, **server | {"sender": f'"{name}" <help@example.com>'})
    released(mail.send_email(to, "s", "b")).unwrap()
    message = email.message_from_bytes(mailbox.received[0].content, policy=email.policy.default)
    assert [(one.display_name, one.addr_spec) for one in message["From"].addresses] == [(name, "help@example.com")]
    assert [one.addr_spec for one in message["To"].addresses] == to


def test_a_bare_line_ending_cannot_end_the_message(gate, serve, released):
    mailbox, server = serve()
    released(Email(gate, **server).send_email("Ann@example.com", "s", "a\r.\rb\n.\r\nc")).unwrap()
    (envelope,) = mailbox.received
    assert envelope.content.endswith(b"\r\n\r\na\r\n.\r\nb\r\n.\r\nc\r\n") and envelope.rcpt_tos == ["Ann@example.com"]


def test_a_reply_counts_by_its_first_digit(gate, serve, released, monkeypatch):
    push = SMTP.push
    unusual = {"250 OK": "252 Will try", "354 End data with <CR><LF>.<CR><LF>": "350 Go on"}
    monkeypatch.setattr(SMTP, "push", lambda server, reply: push(server, unusual.get(reply, reply)))
    assert released(Email(gate, **serve()[1]).send_email("a@example.com", "s", "b")).status == "done"


def test_a_server_that_closes_among_the_recipients_is_quoted(gate, serve, released, monkeypatch):
    async def close(server, argument):
        await server.push("421 Too many errors")
        server.transport.close()

    monkeypatch.setattr(SMTP, "smtp_RCPT", close)
    outcome = released(Email(gate, **serve()[1]).send_email("a@example.com, b@example.com", "s", "b"))
    assert outcome.status == "failed" and "a@example.com (421 Too many errors)" in outcome.message


def test_a_lost_goodbye_does_not_take_back_an_acceptance(gate, serve, released, monkeypatch):
    async def hang_up(server, argument):
        server.transport.abort()

    monkeypatch.setattr(SMTP, "smtp_QUIT", hang_up)
    assert released(Email(gate, **serve()[1]).send_email("a@example.com", "s", "b")).status == "done"


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_password_may_be_longer_than_a_command(gate, serve, released, mechanism):
    password = "p" * 600
    _, server = serve(
        authenticator=lambda *given: AuthResult(success=given[-1].password == password.encode(), handled=False),
        auth_require_tls=False,
        auth_exclude_mechanism={"PLAIN", "LOGIN"} - {mechanism},
    )
    mail = Email(gate, **server, username="me", password=password)
    assert released(mail.send_email("a@example.com", "s", "b")).status == "done"
