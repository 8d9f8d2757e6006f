"""What differs by deployment: a YAML file, and `STAYHAND_*` variables for what the file leaves out.

A variable names a nested setting with two underscores, as in `STAYHAND_SMTP__PASSWORD`.
"""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from stayhand.documents.shapes import Section, validated
from stayhand.documents.source import Given, Source
from stayhand.model.errors import BadInput

Role = Literal["viewer", "approver", "admin"]


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < 32:
        raise ValueError("use at least 32 random characters, as from `openssl rand -hex 32`")
    return key


def _web_address(url: str) -> str:
    if not url.startswith(("https://", "http://")) or not url.partition("//")[2] or " " in url:
        raise ValueError("expected a web address, as in https://stayhand.example.com")
    return url.rstrip("/")


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


WebAddress = Annotated[str, AfterValidator(_web_address)]
Many = Annotated[list[str], BeforeValidator(_one_or_many)]


class Smtp(Section):
    host: str
    port: int = 587
    sender: str
    username: str | None = None
    password: SecretStr | None = None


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

    email: str | None = None
    slack: str | None = None  # their member id
    role: Role = "viewer"
    tenants: Many | None = None  # none: every tenant


class Notify(Section):
    approval: Many = Field(default_factory=list)
    hold: Many = Field(default_factory=list)
    page: Many = Field(default_factory=list)
    refusal: Many = Field(default_factory=list)
    settled: Many = Field(default_factory=list)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STAYHAND_", env_nested_delimiter="__", env_ignore_empty=True, hide_input_in_errors=True
    )

    public_url: WebAddress | None = None
    """Where people reach the console."""
    secret_key: Annotated[SecretStr, AfterValidator(_long_enough)] | None = None
    """Encrypts `secret` arguments, so that any process with the key can carry out a delayed call."""
    webhook_secret: SecretStr | None = None
    smtp: Smtp | None = None
    slack: Slack | None = None
    oidc: Oidc | None = None
    people: dict[str, Person] = Field(default_factory=dict)
    notify: Notify = Field(default_factory=Notify)

    @property
    def can_send_links(self) -> bool:
        return self.public_url is not None and self.smtp is not None


def load_settings(given: "Given | Settings | None" = None) -> Settings:
    if isinstance(given, Settings):
        return given
    try:
        if given := given or os.environ.get("STAYHAND_SETTINGS"):
            return validated(Settings, Source(given, "settings"))
        return Settings()
    except SettingsError as error:
        raise BadInput(f"a STAYHAND_ variable cannot be read: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = "__".join(map(str, problem["loc"])).upper()
        raise BadInput(f"STAYHAND_{name}: {problem['msg'].removeprefix('Value error, ')}") from None
