"""Hashing and checking passwords."""

import secrets
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from stayhand.model.errors import BadInput

SHORTEST, LONGEST = 12, 1024

_HASHER = PasswordHasher()


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise BadInput(f"a password must have {SHORTEST} to {LONGEST:,} characters")
    return _HASHER.hash(_as_typed(password))


def is_right(password: str, password_hash: str | None) -> bool:
    """With no hash it takes as long, so the time does not tell who has an account."""
    try:
        return _HASHER.verify(password_hash or _decoy(), _as_typed(password))
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_bytes())


def _as_typed(password: str) -> bytes:
    """A terminal and a phone may compose the same accent differently."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
