"""Secret arguments: compared by a keyed hash, and stored only encrypted."""

import base64
import hmac
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from stayhand.model.errors import Error
from stayhand.model.values import canonical, encode, encode_sorted, shown, unpack

_PROCESS_KEY = os.urandom(32)


class Vault:
    def __init__(self, key: str | None) -> None:
        self.key = None if key is None else key.encode()

    def fingerprint(self, secrets: dict[str, Any]) -> str:
        """With no key, only this process can compute it again, and nobody can guess a secret from it."""
        key = hmac.digest(self.key or _PROCESS_KEY, b"fingerprint", "sha256")
        return hmac.digest(key, encode_sorted({k: canonical(v) for k, v in secrets.items()}), "sha256").hex()

    def seal(self, secrets: dict[str, Any], fingerprint: str) -> str | None:
        """Bound to the call's fingerprint, so that it cannot be moved to another call."""
        if self.key is None:
            return None
        nonce = os.urandom(12)
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, encode(secrets), fingerprint.encode())).decode()

    def open(self, sealed: str, fingerprint: str) -> dict[str, Any]:
        from cryptography.exceptions import InvalidTag

        if self.key is None:
            raise Error("its secret arguments are encrypted, and this process has no secret_key")
        raw = base64.b64decode(sealed)
        try:
            return msgspec.json.decode(self._cipher.decrypt(raw[:12], raw[12:], fingerprint.encode()), type=dict)
        except InvalidTag:
            raise Error("its secret arguments were encrypted with another secret_key") from None

    @cached_property
    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(hmac.digest(self.key or b"", b"encryption", "sha256"))


def spellings(secrets: dict[str, Any]) -> list[str]:
    """Each way that a secret might appear in an error or a result, longest first."""
    found = set()
    for text in set(_texts([read(value) for value in secrets.values() for read in (shown, unpack)])):
        found |= {text, repr(text)[1:-1], encode(text).decode()[1:-1], repr(text.encode())[2:-1]}
    return sorted(found - {""}, key=len, reverse=True)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1], value.hex())
    elif isinstance(value, list | tuple | set | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
