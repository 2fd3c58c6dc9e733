"""Keys and addresses, from the environment. A blank variable counts as unset."""

import os
from urllib.parse import urlsplit

from weir.bus.errors import ConfigError


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def optional_key(name: str) -> str | None:
    key = variable(name)
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{name} holds a character that no key has. Copy the key again.")
    return key


def required_key(*names: str) -> str:
    """The value of the first of these variables that is set, or a `ConfigError`."""
    if key := next(filter(None, map(optional_key, names)), None):
        return key
    raise ConfigError(f"{' or '.join(names)} is not set. Set it in the environment or in .env.")


def url_variable(name: str) -> str | None:
    if url := variable(name):
        check_url(url, name)
    return url


def check_url(url: str, source: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(
            f"{source} {url!r} is not a base URL. Write it as http://127.0.0.1:8080/v1."
        )


def ollama_url() -> str:
    """Ollama lets OLLAMA_HOST leave out the scheme, and then the host or the port as well."""
    url = variable("OLLAMA_HOST") or ""
    if "://" not in url:
        address, slash, path = url.partition("/")
        host, colon, port = address.rpartition(":")
        if not colon or address.endswith("]"):
            host, port = address, ""
        url = f"http://{host or '127.0.0.1'}:{port or 11434}{slash}{path}"
    check_url(url, "OLLAMA_HOST")
    return url


def azure_url(endpoint: str) -> str:
    """The URL of a resource's v1 API, from any of the addresses that Azure's portal shows."""
    parts = urlsplit(endpoint)
    path = parts.path.rstrip("/").removesuffix("/responses")
    if "api-version=" not in parts.query or not path.endswith("/openai"):
        path = path.removesuffix("/v1").removesuffix("/openai") + "/openai/v1"
    return parts._replace(path=path).geturl()
