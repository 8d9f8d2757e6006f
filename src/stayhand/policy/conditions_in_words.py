"""A tier's condition as an approver would say it. Anything past the everyday forms is left unsaid, never guessed."""

import re
from functools import lru_cache

from stayhand.model.text import listed

_TEXT = r""""[^"\\]*"|'[^'\\]*'"""
_NUMBER = r"-?\d+(?:\.\d+)?"
_PATH = r"(?:args|effect|facts|run)(?:\.[A-Za-z_]\w*\b(?!\s*\())+"
_TOKEN = re.compile(rf"{_TEXT}|{_NUMBER}|{_PATH}|\.?\w+|&&|\|\||[<>=!]=|\S")
_FIELDS = {
    "effect.worth": "the amount",
    "effect.amount": "the amount",
    "effect.count": "the number of items",
    "run.request": "the request",
}
_LISTS = ("effect.targets", "effect.recipients", "effect.links", "effect.strangers")
_RELATIONS = {
    ">": "is over",
    ">=": "is at least",
    "<": "is under",
    "<=": "is at most",
    "==": "is",
    "!=": "is not",
    "in": "is among",
}
_METHODS = {".contains": "contains", ".startsWith": "starts with", ".endsWith": "ends with"}


@lru_cache(maxsize=1024)
def in_words(condition: str, currency: str | None = None) -> str | None:
    reader = _Reader(condition, currency)
    try:
        words = reader.either()
    except _TooHard:
        return None
    return None if reader.tokens else words


@lru_cache(maxsize=1024)
def subjects(condition: str) -> str:
    """What it looks at, for one that cannot be put in words."""
    paths = [token for token in _TOKEN.findall(condition) if re.fullmatch(_PATH, token)]
    return listed(dict.fromkeys(map(_field, paths)))


class _TooHard(Exception):
    pass


class _Reader:
    def __init__(self, condition: str, currency: str | None) -> None:
        self.tokens, self._currency = _TOKEN.findall(condition)[::-1], currency

    def either(self) -> str:
        choices = [self._all()]
        while self._take(r"\|\|"):
            choices.append(self._all())
        return ", or ".join(choices)

    def _all(self) -> str:
        parts = [self._test()]
        while self._take("&&"):
            parts.append(self._test())
        return " and ".join(parts)

    def _test(self) -> str:
        negated = self._take("!")
        if self._take(r"\("):
            return f"{'it is not so that ' if negated else ''}({self._closed(self.either())})"
        if self._take("has") and self._need(r"\("):
            return self._closed(f"{_field(self._need(_PATH))} is {'not ' if negated else ''}known")
        first = self.tokens[-1] if self.tokens else ""
        left = self._value()
        if method := self._take("|".join(map(re.escape, _METHODS))):
            self._need(r"\(")
            words = self._closed(f"{left} {_METHODS[method]} {self._value()}")
            return f"it is not so that ({words})" if negated else words
        if not negated and (relation := self._take("|".join(_RELATIONS))):
            right = self._value()
            if (left, relation, right) == ("the number of strangers", ">", "0"):
                return "it goes to or links to a stranger"
            in_money = first == "effect.worth" and self._currency and re.fullmatch(_NUMBER, right)
            return f"{left} {_RELATIONS[relation]} {right}" + (f" {self._currency}" if in_money else "")
        if not re.fullmatch(_PATH, first):
            raise _TooHard
        if first.startswith("args."):
            return f"{left} is {'false' if negated else 'true'}"
        return f'"{_label(first)}" {"does not apply" if negated else "applies"}'

    def _value(self) -> str:
        if text := self._take(_TEXT):
            return f'"{text[1:-1]}"'
        if plain := self._take(f"{_NUMBER}|true|false"):
            return plain
        if self._take("size") and self._need(r"\("):
            path = self._closed(self._need(_PATH))
            return f"the number of {_label(path)}" if path in _LISTS else f"the size of {_field(path)}"
        if self._take(r"\["):
            items = [self._value()]
            while self._take(","):
                items.append(self._value())
            self._need(r"\]")
            return ", ".join(items)
        return _field(self._need(_PATH))

    def _closed(self, words: str) -> str:
        self._need(r"\)")
        return words

    def _take(self, pattern: str) -> str:
        return str(self.tokens.pop()) if self.tokens and re.fullmatch(pattern, self.tokens[-1]) else ""

    def _need(self, pattern: str) -> str:
        if not (token := self._take(pattern)):
            raise _TooHard
        return token


def _field(path: str) -> str:
    # What the model supplied must not pass for a fact from the records.
    whose = "the agent's" if path.startswith("args.") else "the run's" if path.startswith("run.") else "the"
    return _FIELDS.get(path) or f"{whose} {_label(path)}"


def _label(path: str) -> str:
    return " ".join(name for name in path.split(".")[1:] if name != "facts").replace("_", " ") or "facts"
