"""A provider's real client, pointed at the wire server, with none of the user's credentials."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from strands.models import Model

from weir.actors import open_model

_HIDDEN = ("ANTHROPIC_", "AWS_", "COMPAT_", "OLLAMA_", "OPENAI_")
_NO_KEY = "simulated"
_ENVIRONMENT = {
    "ANTHROPIC_API_KEY": _NO_KEY,
    "OPENAI_API_KEY": _NO_KEY,
    "AWS_BEARER_TOKEN_BEDROCK": _NO_KEY,
    # boto3 looks for credentials even when it has a token. It finds these first, and stops.
    "AWS_ACCESS_KEY_ID": _NO_KEY,
    "AWS_SECRET_ACCESS_KEY": _NO_KEY,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": "us-east-1",
    "no_proxy": "*",
}


@asynccontextmanager
async def open_wired(provider: str, name: str, url: str) -> AsyncIterator[Model]:
    async with AsyncExitStack() as stack:
        with _without_credentials():
            model = await stack.enter_async_context(open_model(f"{provider}:{name}", base_url=url))
        yield model


@contextmanager
def _without_credentials() -> Iterator[None]:
    """Clients read the environment when they are made. The app's tools may need it afterwards."""
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name.startswith(_HIDDEN) or name.lower().endswith("_proxy")
    }
    os.environ.update(_ENVIRONMENT)
    try:
        yield
    finally:
        for name in _ENVIRONMENT:
            del os.environ[name]
        os.environ.update(hidden)
