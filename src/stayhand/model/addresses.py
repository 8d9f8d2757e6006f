"""Mail addresses and headers that mean just what they say, and servers that are safe to use."""

import ipaddress
import re
from email import errors, policy
from email.headerregistry import Address
from typing import Literal

from stayhand.model.errors import BadInput

Security = Literal["starttls", "tls", "none"]
SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}

_LABEL = "(?!-)[a-z0-9-]+(?<!-)"
# No quotes, `%` or `!`: with those a relay may deliver to another host than the one that the address ends in.
_PLAIN_ADDRESS = re.compile(rf"[\w#$&'*+/=?^`{{|}}~.-]{{1,64}}@{_LABEL}(\.{_LABEL})*", re.ASCII | re.IGNORECASE)
# Control characters, and encoded words, which a mail reader would turn into text that no preview showed.
_NOT_FOR_A_HEADER = re.compile("[\0-\x08\n-\x1f\x7f\x85\u2028\u2029]|=\\?[^?]*\\?[bq]\\?", re.IGNORECASE)
_LONGEST_HEADER = 20_000
_LONGEST_ADDRESS = 254  # what a server must take, less the angle brackets


def parse_addresses(field: str, text: str) -> tuple[Address, ...]:
    check_header(field, text)
    problem = BadInput(f"`{field}` takes ASCII addresses like name@example.com, split by commas, not {text!r:.100}")
    try:
        header = policy.SMTP.header_factory("To", text.strip().strip(","))
    except Exception:  # the parser raises all sorts on malformed input
        raise problem from None
    found: tuple[Address, ...] = header.addresses
    malformed = any(not isinstance(defect, errors.ObsoleteHeaderDefect) for defect in header.defects)
    if malformed or not all(_PLAIN_ADDRESS.fullmatch(address.addr_spec) for address in found):
        raise problem
    if any(len(address.addr_spec) > _LONGEST_ADDRESS for address in found):
        raise BadInput(f"an address in `{field}` is longer than {_LONGEST_ADDRESS} characters")
    return found


def one_address(field: str, text: str) -> Address:
    if len(found := parse_addresses(field, text)) != 1:
        raise BadInput(f"`{field}` must be one address")
    return found[0]


def check_header(field: str, text: str) -> None:
    if len(text) > _LONGEST_HEADER:
        raise BadInput(f"`{field}` is longer than {_LONGEST_HEADER:,} characters")
    if _NOT_FOR_A_HEADER.search(text):
        raise BadInput(f"`{field}` must be one line of plain text, with no control characters or encoded words")


def smtp_security(host: str, port: int | None, given: Security | None, username: bool, password: bool) -> Security:
    security = given or ("tls" if port == SMTP_PORTS["tls"] else "none" if is_loopback(host) else "starttls")
    if security not in SMTP_PORTS:
        raise BadInput(f'security must be "starttls", "tls" or "none", not {given!r}')
    if username != password:
        raise BadInput("give both a username and a password, or neither")
    if password and security == "none" and not is_loopback(host):
        raise BadInput('with security="none", the password would cross the network unencrypted')
    return security


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
