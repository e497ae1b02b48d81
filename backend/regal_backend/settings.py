"""Settings from the environment, and the options that a project's connection adds to them."""

import hashlib
import hmac
import json
import os
import re
from pathlib import Path
from typing import Any, Self

from platformdirs import user_data_path
from pydantic import (
    AliasGenerator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from regal_backend.model_directory import restrict_model_directory
from regal_core.errors import RegalError
from regal_core.options import Options

DEFAULT_PORT = 9090
PROBE_REPLY = "REGAL heard the probe"
PROJECT_HEADER = "X-Regal-Project"
SECRET_HEADER = "X-Regal-Secret"

_CONVENTIONAL = re.compile(r"label_studio_(url|api_key)|redis_url|model_dir|basic_auth_.*")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class SettingsError(RegalError):
    pass


def _variable(field: str) -> str:
    """Names that label-studio-ml made customary stay as they are. Ours start with REGAL_."""
    return (field if _CONVENTIONAL.fullmatch(field) else f"regal_{field}").upper()


class LoopOptions(Options):
    """What the environment chooses for all projects, and extra params for one."""

    audit_share: float = Field(default=0.1, ge=0, le=1)
    order_tasks: bool = True


class Settings(BaseSettings, LoopOptions):
    model_config = SettingsConfigDict(
        alias_generator=AliasGenerator(validation_alias=_variable),
        env_ignore_empty=True,
        str_strip_whitespace=True,
        frozen=True,
    )

    label_studio_url: str = "http://localhost:8080"
    label_studio_api_key: SecretStr | None = None
    redis_url: SecretStr | None = None
    model_dir: Path = Field(default_factory=lambda: user_data_path("regal"))
    basic_auth_user: str | None = None
    basic_auth_pass: SecretStr | None = None

    backend_url: str | None = None
    public_url: str | None = None
    label_studio_public_url: str | None = None
    cache_gb: float = Field(default=10, gt=0)
    models_gb: float = Field(default=1, gt=0)
    sweep_seconds: float = Field(default=60, ge=1)
    text_hosts: str = ""
    label_studio_command: str = "label-studio"
    webhook_payloads: bool = False

    @field_validator("label_studio_url", "backend_url", "public_url", "label_studio_public_url")
    @classmethod
    def _is_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
            raise ValueError("it must look like http://host:port, with no user or password")
        return url.rstrip("/")

    @field_validator("label_studio_api_key")
    @classmethod
    def _is_token(cls, key: SecretStr | None) -> SecretStr | None:
        # An HTTP library would quote a malformed header, token and all, in its error.
        if key and not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("it must be the token alone, with no spaces")
        return key

    @field_validator("model_dir")
    @classmethod
    def _is_absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @model_validator(mode="after")
    def _has_whole_login(self) -> Self:
        if bool(self.basic_auth_user) != bool(self.basic_auth_pass):
            raise ValueError("set both BASIC_AUTH_USER and BASIC_AUTH_PASS, or neither")
        return self

    @classmethod
    def load(cls) -> Settings:
        """Read the environment, and make any existing data under MODEL_DIR private."""
        try:
            settings = cls()
        except ValidationError as error:
            raise SettingsError(f"Bad setting: {describe(error)}") from None
        restrict_model_directory(settings.model_dir)
        return settings

    @property
    def encodings(self) -> Path:
        """The cache of the commands that work on files."""
        return self.model_dir / "encodings"

    @property
    def studio_link(self) -> str:
        """Label Studio's address as a browser sees it."""
        return self.label_studio_public_url or self.label_studio_url

    @property
    def password(self) -> str | None:
        return self.basic_auth_pass.get_secret_value() if self.basic_auth_pass else None

    def webhook_secret(self, project_id: int) -> str:
        """Anyone in a project can read its webhook, so this opens that project's alone."""
        message = f"webhook:{project_id}".encode()
        return hmac.new((self.password or "").encode(), message, hashlib.sha256).hexdigest()


class ProjectOptions(LoopOptions):
    model_config = ConfigDict(extra="forbid")

    seeds: dict[str, list[str] | str] = Field(default_factory=dict)
    control: str | None = None
    question: str | None = None
    store_predictions: bool | None = None
    """Unset: yes, unless they would hide those of another backend."""

    @property
    def sets_order(self) -> bool:
        """The order comes from stored predictions."""
        return self.order_tasks and self.store_predictions is not False

    @classmethod
    def read(cls, extra_params: Any, settings: Settings) -> ProjectOptions:
        """The Label Studio UI sends extra params as a string of JSON, and its API as an object."""
        try:
            chosen = extra_params or {}
            chosen = json.loads(chosen.strip() or "{}") if isinstance(chosen, str) else chosen
            defaults = settings.model_dump(include=set(LoopOptions.model_fields))
            options = cls.model_validate({**defaults, **chosen})
        except ValidationError as error:
            raise SettingsError(f"Bad extra params: {describe(error)}") from None
        except ValueError, TypeError, RecursionError:
            raise SettingsError(
                'Extra params must be a JSON object, such as {"gamma": 0.7}.'
            ) from None
        for role in ("encoder", "reader"):
            name = getattr(options, role)
            is_hub_name = not name or (_HUB_NAME.fullmatch(name) and not os.path.exists(name))
            if name != getattr(settings, role) and not is_hub_name:
                raise SettingsError(
                    f"The {role} in extra params must be a Hugging Face model name. "
                    f"A folder can only be set with REGAL_{role.upper()}."
                )
        return options


def describe(error: ValidationError) -> str:
    """The first complaint, without the value, which may be a secret."""
    first = error.errors(include_input=False)[0]
    reason = first["msg"].removeprefix("Value error, ")
    return f"{first['loc'][0]}: {reason}." if first["loc"] else f"{reason}."
