import asyncio
import gc
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests import servers
from tests.support import settle
from weir.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """No test can pick up the developer's keys or reach a hosted model with them."""
    providers = ("OPENAI_", "ANTHROPIC_", "AWS_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_")
    for name in list(os.environ):
        if name.startswith((*providers, "COMPAT_", "OTEL_", "WEIR_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as url:
        yield url


@pytest.fixture
def processes(tmp_path, monkeypatch):
    """They run in the test's folder, as the test then does, and can import from `tests`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    with servers.Processes(tmp_path) as processes:
        yield processes


class Tracing:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))

    @property
    def spans(self):
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def clear(self):
        self._exporter.clear()

    def named(self, name):
        return [span for span in self.spans if span.name == name]


@pytest.fixture
def tracing():
    return Tracing()


class Metering:
    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def __getitem__(self, name):
        """Each value of a metric, by the values of its labels."""
        [resource] = self._reader.get_metrics_data().resource_metrics
        [metric] = (m for scope in resource.scope_metrics for m in scope.metrics if m.name == name)
        return {tuple(point.attributes.values()): point.value for point in metric.data.data_points}


@pytest.fixture
def metering():
    return Metering()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_collection_finish():
    """Each full garbage collection would otherwise walk every library that a test imports."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


class Clock:
    """Moves the event loop's time, so that no test waits for a timer."""

    def __init__(self, loop, monkeypatch):
        self.now = loop.time()
        monkeypatch.setattr(loop, "time", lambda: self.now)

    async def advance(self, seconds):
        await settle()
        self.now += seconds
        await settle()


@pytest.fixture
async def clock():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield Clock(asyncio.get_running_loop(), monkeypatch)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def weir(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    monkeypatch.setattr("opentelemetry.trace.set_tracer_provider", lambda provider: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["weir", *arguments])
        with patch.dict(os.environ), pytest.raises(SystemExit) as exit:
            main()
        return Result(exit.value.code, *capsys.readouterr())

    yield run
    sys.modules.pop("myapp", None)
    for filtered in (logging.getLogger("weir.bus"), *logging.root.handlers):
        filtered.filters.clear()
    logging.getLogger("strands").setLevel(logging.NOTSET)
