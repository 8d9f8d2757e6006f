from decimal import Decimal, localcontext

import pytest

from stayhand import BadInput, Money


@pytest.mark.parametrize("amount", ["19.99", 19.99, Decimal("19.990")])
def test_an_amount_is_exact_however_it_is_given(amount):
    assert Money(amount, " gbp") == Money(Decimal("19.99"), "GBP")


@pytest.mark.parametrize("amount", [-1, "NaN", "sNaN", float("inf"), "1,000", "", None, True, "1e40", "1e-41"])
def test_what_is_no_amount_is_refused(amount):
    with pytest.raises(BadInput, match="amount"):
        Money(amount, "GBP")


@pytest.mark.parametrize("currency", ["", "£", None, "GB"])
def test_what_is_no_currency_is_refused(currency):
    with pytest.raises(BadInput, match="currency"):
        Money(1, currency)


@pytest.mark.parametrize("text", ["25 JPY", "25.00 USD", "25.000 KWD", "1,234,567.891 GBP", "0.5 JPY"])
def test_money_is_shown_in_whole_units_and_never_rounded(text):
    amount, currency = text.replace(",", "").split()
    with localcontext(prec=3):
        assert str(Money(amount, currency)) == text
