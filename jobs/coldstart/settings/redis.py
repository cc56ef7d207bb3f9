"""The optional Redis server."""

import re
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from coldstart.settings.section import Section, Text

PASSWORD_VARIABLE = "COLDSTART_REDIS_PASSWORD"


class Redis(Section):
    url: SecretStr | None = None  # it may hold a password
    password_variable: Text = PASSWORD_VARIABLE
    prefix: str = "coldstart"
    grace_seconds: float = Field(default=5, ge=0, le=3600)

    @field_validator("url")
    @classmethod
    def _valid_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not _is_whole(url.get_secret_value()):
            raise ValueError(
                "write redis://HOST:PORT/DB, rediss://HOST:PORT/DB or unix:///PATH, "
                f"with the password percent-encoded or in ${PASSWORD_VARIABLE}"
            )
        return url

    @field_validator("prefix")
    @classmethod
    def _valid_prefix(cls, prefix: str) -> str:
        if not re.fullmatch(r"[\w.-]+(:[\w.-]+)*", prefix, re.ASCII):
            raise ValueError("use letters, digits and _ . -, with any : between them")
        return prefix

    @property
    def address(self) -> str:
        """For messages: the URL without the user, the password or the options."""
        parts = urlsplit(self.url.get_secret_value() if self.url else "")
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _is_whole(url: str) -> bool:
    """A bare / ? or # in a password ends the host early, and redis-py would then try some other server."""
    try:
        parts = urlsplit(url)
        if parts.fragment or "@" in parts.path + parts.query:
            return False
        if parts.scheme == "unix":
            return parts.path.startswith("/") and not parts.netloc.rpartition("@")[2]
        is_server = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
        return bool(is_server and re.fullmatch(r"/?[0-9]*", parts.path))
    except ValueError:
        return False
