"""Models by name, as subclasses of Strands' providers. An SDK is imported only if it is used."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies, proxy_bypass

import anyio
from strands.models import Model

from weir.bus.errors import ConfigError, MissingExtra

from . import environment as env
from .environment import check_url
from .settings import check_settings, with_settings

if TYPE_CHECKING:
    from openai import AsyncOpenAI

__all__ = ["check_spec", "check_url", "open_model"]

_FORMS = (
    "openai:NAME, anthropic:NAME, gemini:NAME, azure:DEPLOYMENT, bedrock:NAME, ollama:NAME, "
    "or compat:NAME with a base URL"
)
_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai/"
# These two match OpenAI's and Anthropic's SDKs. An agent's own `model_timeout` is shorter.
_CONNECTIONS = 1_000
_READ_TIMEOUT_S = 600


@asynccontextmanager
async def open_model(
    spec: str, *, base_url: str | None = None, settings: Mapping[str, Any] | None = None
) -> AsyncIterator[Model]:
    """Open a provider's model by name: `async with open_model("openai:NAME") as model`.

    All calls to the model share one HTTP client, which is closed when the block ends. Keys are read
    from the environment, and nothing is sent until the first call. The SDKs' own retries are off,
    because agents retry.

    Args:
        spec: `PROVIDER:NAME`, where the provider is `openai`, `azure`, `anthropic`, `bedrock`,
            `gemini`, `ollama`, or `compat` for any other Chat Completions server.
        base_url: The server's address, which `compat` requires. `None` means the address in the
            provider's environment variable, or else its usual one.
        settings: Settings for every request, or `None` for none. `temperature`, `reasoning_effort`
            and `max_output_tokens` are translated for the provider. Any other key is sent as a
            field of the provider's own API.

    Raises:
        ConfigError: If the spec, the address or a setting is invalid, or a key is not set.
        MissingExtra: If the provider's SDK is not installed.
    """
    provider, name = check_spec(spec, base_url)
    checked = check_settings({} if settings is None else settings)
    async with AsyncExitStack() as clients:
        # This runs in a thread, since importing an SDK takes seconds and Bedrock reads files.
        model = await anyio.to_thread.run_sync(_PROVIDERS[provider], name, base_url, clients)
        yield with_settings(model, checked)


def check_spec(spec: str, base_url: str | None) -> tuple[str, str]:
    provider, _, name = spec.strip().partition(":")
    if provider not in _PROVIDERS or not name.strip():
        raise ConfigError(f"{spec!r} does not name a model. Use {_FORMS}.", setting="model")
    if base_url is not None:
        check_url(base_url, "The address")
    return provider, name.strip()


def _openai(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    # The Responses API, since reasoning models reject function tools on Chat Completions.
    with _extra("openai"):
        from .responses import ResponsesModel
    url = base_url or env.url_variable("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    return ResponsesModel(_openai_client(url, env.required_key("OPENAI_API_KEY"), clients), name)


def _azure(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    with _extra("openai"):
        from .responses import AzureModel
    endpoint = base_url or env.url_variable("AZURE_OPENAI_ENDPOINT")
    if not endpoint:
        raise ConfigError(
            "azure: needs its resource. Set AZURE_OPENAI_ENDPOINT to an address such as "
            "https://NAME.openai.azure.com, or give a base URL."
        )
    key = env.required_key("AZURE_OPENAI_API_KEY")
    # The v1 API takes the key as a bearer token. Dated versions and gateways want the header.
    return AzureModel(_openai_client(env.azure_url(endpoint), key, clients, {"api-key": key}), name)


def _gemini(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    with _extra("openai"):
        from .compat import GeminiModel
    key = env.required_key("GEMINI_API_KEY", "GOOGLE_API_KEY")
    return GeminiModel(_openai_client(base_url or _GEMINI_URL, key, clients), name)


def _compat(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    if not base_url:
        raise ConfigError("compat: needs its server, as in --base-url http://127.0.0.1:8080/v1.")
    with _extra("openai"):
        from .compat import CompatModel
    # Never OPENAI_API_KEY: that is a secret between the user and OpenAI.
    key = env.optional_key("COMPAT_API_KEY") or "none"
    return CompatModel(_openai_client(base_url, key, clients), name)


def _openai_client(
    url: str, key: str, clients: AsyncExitStack, headers: Mapping[str, str] | None = None
) -> "AsyncOpenAI":
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient

    base, _, query = url.partition("?")  # the SDK would append each path to the query
    client = AsyncOpenAI(
        api_key=key,
        base_url=base,
        default_query=dict(parse_qsl(query)),
        default_headers=headers,
        max_retries=0,
        http_client=_pooled(DefaultAsyncHttpxClient, base),
    )
    clients.push_async_callback(client.close)
    return client


def _anthropic(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    with _extra("anthropic"):
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

        from .anthropic import MessagesModel
    url = base_url or env.url_variable("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    base, _, query = url.partition("?")
    client = AsyncAnthropic(
        api_key=env.required_key("ANTHROPIC_API_KEY"),
        base_url=base,
        default_query=dict(parse_qsl(query)),
        max_retries=0,
        http_client=_pooled(DefaultAsyncHttpxClient, base),
    )
    clients.push_async_callback(client.close)
    return MessagesModel(client, name)


def _pooled(client_class: type[Any], url: str) -> Any:
    """An SDK's HTTP client on the faster aiohttp transport, or `None` to use the SDK's default.

    The default is kept behind a proxy, since it supports every kind, and for an SDK that is too old
    to take an httpx2 transport.
    """
    import httpx2

    proxied = getproxies().keys() - {"no"} and not proxy_bypass(urlsplit(url).netloc)
    if proxied or not (find_spec("aiohttp") and issubclass(client_class, httpx2.AsyncClient)):
        return None
    from .pool import Pool

    loop = anyio.from_thread.run_sync(asyncio.get_running_loop)
    return client_class(transport=Pool(loop, _CONNECTIONS))


def _ollama(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    import httpx

    with _extra("ollama"):
        from .ollama import OllamaChatModel
    url, key = base_url or env.ollama_url(), env.optional_key("OLLAMA_API_KEY")
    transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=_CONNECTIONS))
    client = httpx.AsyncClient(
        base_url=url,
        headers={"Authorization": f"Bearer {key}"} if key else None,
        transport=transport,
        timeout=None,  # loading a model takes as long as it takes, within the agent's time-out
        follow_redirects=True,
    )
    clients.push_async_callback(client.aclose)
    return OllamaChatModel(client, transport, name)


def _bedrock(name: str, base_url: str | None, clients: AsyncExitStack) -> Model:
    import boto3
    import botocore.session
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError

    from .bedrock import ConverseModel

    token = env.variable("AWS_BEARER_TOKEN_BEDROCK")
    try:
        core = botocore.session.get_session()
        # Finding no credentials, boto3 would go on to probe the network for an instance's role.
        core.get_component("credential_provider").remove("iam-role")
        region = env.variable("AWS_REGION") or env.variable("AWS_DEFAULT_REGION")
        session = boto3.Session(botocore_session=core, region_name=region)
        if not token and session.get_credentials() is None:
            raise ConfigError(
                "bedrock: needs credentials. Set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY, in the environment or in .env."
            )
        model = ConverseModel(
            model_id=name,
            boto_session=session,
            endpoint_url=base_url,
            api_key=token,
            boto_client_config=Config(
                retries={"total_max_attempts": 1},
                max_pool_connections=_CONNECTIONS,
                read_timeout=_READ_TIMEOUT_S,
            ),
        )
    except BotoCoreError as error:
        raise ConfigError(f"bedrock: {error}. Correct the AWS settings.") from None
    clients.callback(model.client.close)
    return model


_PROVIDERS: dict[str, Callable[[str, str | None, AsyncExitStack], Model]] = {
    "openai": _openai,
    "azure": _azure,
    "gemini": _gemini,
    "compat": _compat,
    "anthropic": _anthropic,
    "ollama": _ollama,
    "bedrock": _bedrock,
}


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtra(name, error) from None
