"""What differs by deployment: a YAML file, and `STAYHAND_*` variables for what the file leaves out.

A variable names a nested setting with two underscores, as in `STAYHAND_SMTP__PASSWORD`.
"""

import base64
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from stayhand.documents.shapes import Section, validated
from stayhand.documents.source import Given, Source
from stayhand.model.addresses import Security, one_address, smtp_security
from stayhand.model.errors import BadInput
from stayhand.settings.destinations import checked_destination, kind_of

Role = Literal["viewer", "approver", "admin"]


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < 32:
        raise ValueError("use at least 32 random characters, as from `openssl rand -hex 32`")
    return key


def _web_address(url: str) -> str:
    plain = url.isprintable() and not any(character in url for character in " ?#")  # paths are added to it
    if not (plain and url.startswith(("https://", "http://")) and urlsplit(url).hostname):
        raise ValueError("expected a web address, as in https://stayhand.example.com")
    return url.rstrip("/")


def webhook_key(secret: SecretStr) -> bytes:
    return base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)


def _signing_secret(secret: SecretStr) -> SecretStr:
    with suppress(ValueError):
        if len(webhook_key(secret)) >= 24:
            return secret
    raise ValueError("expected whsec_ and at least 24 random bytes in base64, as from `openssl rand -base64 32`")


def _one_or_many(value: Any) -> Any:
    """A variable holds one value as it is, or several as a JSON list."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [value]


WebAddress = Annotated[str, AfterValidator(_web_address)]
Many = Annotated[list[str], BeforeValidator(_one_or_many), NoDecode]
Destinations = Annotated[
    list[Annotated[str, AfterValidator(checked_destination)]],
    BeforeValidator(_one_or_many),
    NoDecode,
    Field(repr=False),  # a URL is often its own password
]


class Smtp(Section):
    host: str
    port: Annotated[int, Field(ge=1, le=65535)] | None = None  # none: the usual one for `security`
    sender: str
    username: str | None = None
    password: SecretStr | None = None
    security: Security | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F:]+", self.host):
            raise ValueError("`host` is a bare name, as in smtp.example.com; the port goes in `port`")
        one_address("sender", self.sender)
        smtp_security(self.host, self.port, self.security, self.username is not None, self.password is not None)
        return self


class Slack(Section):
    bot_token: SecretStr
    team_id: str
    signing_secret: SecretStr | None = None  # for clicks over HTTP
    app_token: SecretStr | None = None  # for clicks over Socket Mode
    api_url: WebAddress = "https://slack.com/api"


class Oidc(Section):
    issuer: WebAddress
    client_id: str
    client_secret: SecretStr


class Person(Section):
    never_blank = ("tenants",)

    email: Annotated[str, AfterValidator(lambda text: one_address("email", text).addr_spec)] | None = None
    slack: str | None = None  # their member id
    role: Role = "viewer"
    tenants: Many | None = None  # none: every tenant


class Notify(Section):
    approval: Destinations = Field(default_factory=list)
    hold: Destinations = Field(default_factory=list)
    page: Destinations = Field(default_factory=list)
    refusal: Destinations = Field(default_factory=list)
    settled: Destinations = Field(default_factory=list)

    @property
    def everywhere(self) -> list[str]:
        return list(dict.fromkeys(destination for _, destinations in self for destination in destinations))


_NEEDS = {"people": "smtp", "address": "smtp", "slack": "slack", "webhook": "webhook_secret"}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STAYHAND_", env_nested_delimiter="__", env_ignore_empty=True, hide_input_in_errors=True
    )

    public_url: WebAddress | None = None
    """Where people reach the console."""
    secret_key: Annotated[SecretStr, AfterValidator(_long_enough)] | None = None
    """Encrypts `secret` arguments, so that any process with the key can carry out a delayed call."""
    webhook_secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = None
    smtp: Smtp | None = None
    slack: Slack | None = None
    oidc: Oidc | None = None
    people: dict[str, Person] = Field(default_factory=dict)
    notify: Notify = Field(default_factory=Notify)

    @field_validator("notify")
    @classmethod
    def _reachable(cls, notify: Notify, info: ValidationInfo) -> Notify:
        given = info.data  # it lacks any setting that has an error of its own
        for event, destinations in notify:
            for kind in map(kind_of, destinations):
                if kind in _NEEDS and given.get(_NEEDS[kind], True) is None:
                    raise ValueError(f"a destination of `{event}` needs the setting `{_NEEDS[kind]}`; add it")
                if kind == "people" and "people" in given and not any(p.email for p in given["people"].values()):
                    raise ValueError(f"`{event}` goes to `email`, but nobody in `people` has an email address")
        return notify

    @property
    def can_send_links(self) -> bool:
        return self.public_url is not None and self.smtp is not None

    @property
    def sends_anything(self) -> bool:
        return self.can_send_links or bool(self.notify.everywhere)


def load_settings(given: "Given | Settings | None" = None) -> Settings:
    if isinstance(given, Settings):
        return given
    try:
        if given := given or os.environ.get("STAYHAND_SETTINGS"):
            return validated(Settings, Source(given, "settings" if isinstance(given, Mapping) else "settings file"))
        return Settings()
    except SettingsError as error:
        raise BadInput(f"a STAYHAND_ variable cannot be read: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = "__".join(map(str, problem["loc"])).upper()
        raise BadInput(f"STAYHAND_{name}: {problem['msg'].removeprefix('Value error, ')}") from None
