"""What differs by deployment: a YAML file, and `STAYHAND_*` variables for what the file leaves out."""

import os

from pydantic import SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from stayhand.documents.shapes import validated
from stayhand.documents.source import Given, Source
from stayhand.model.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STAYHAND_", env_ignore_empty=True, hide_input_in_errors=True)

    secret_key: SecretStr | None = None
    """Encrypts `secret` arguments, so that any process with the key can carry out a delayed call."""

    @field_validator("secret_key")
    @classmethod
    def _long_enough(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and len(key) < 32:
            raise ValueError("use at least 32 random characters, as from `openssl rand -hex 32`")
        return key


def load_settings(given: "Given | Settings | None" = None) -> Settings:
    if isinstance(given, Settings):
        return given
    if given := given or os.environ.get("STAYHAND_SETTINGS"):
        return validated(Settings, Source(given, "settings"))
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        text = problem["msg"].removeprefix("Value error, ")
        raise BadInput(f"STAYHAND_{str(problem['loc'][0]).upper()}: {text}") from None
