"""An exact amount in one currency."""

import re
from decimal import Context, Decimal, InvalidOperation

import msgspec
from msgspec.structs import force_setattr

from stayhand.model.errors import BadAmount

EXACT = Context(prec=200)
"""Wide enough that sums and products of valid amounts never round, whatever context the caller has set."""

_MOST_DIGITS = 40  # on each side of the point
_CURRENCY = re.compile(r"[A-Z][A-Z0-9]{2,9}")


class Money(msgspec.Struct, frozen=True):
    """`Money("19.99", "GBP")`, in whole units of the currency, never in cents.

    A float is read as it prints, so `19.99` is exactly 19.99.
    """

    amount: Decimal
    currency: str

    def __post_init__(self) -> None:
        force_setattr(self, "amount", exact_amount(self.amount))
        force_setattr(self, "currency", currency_code(self.currency))

    def __str__(self) -> str:
        from babel.numbers import get_currency_precision

        # Padded to the currency's usual places, and never rounded: a card shows what the tool gets.
        places = max(get_currency_precision(self.currency), len(digits(self.amount).partition(".")[2]))
        return f"{self.amount:,.{places}f} {self.currency}"


def exact_amount(value: object) -> Decimal:
    try:
        amount = value if type(value) is Decimal else Decimal(str(value))
    except InvalidOperation:
        raise BadAmount(f"{value!r:.40} is not an amount; write it as in 1999.50") from None
    if not amount.is_finite() or amount < 0:
        raise BadAmount(f"an amount must be finite and not negative, and {value!s:.40} is not")
    if amount.adjusted() >= _MOST_DIGITS or int(amount.as_tuple().exponent) < -_MOST_DIGITS:
        raise BadAmount(f"an amount may have at most {_MOST_DIGITS} digits on each side of the point")
    return amount.copy_abs()  # -0 is 0


def currency_code(value: object) -> str:
    code = value.strip().upper() if isinstance(value, str) else ""
    if not _CURRENCY.fullmatch(code):
        raise BadAmount(f"{value!r:.40} is not a currency code, such as GBP")
    return code


def digits(number: Decimal) -> str:
    """One spelling for equal numbers: no exponent and no trailing zeros."""
    return f"{number.normalize(EXACT):f}"
