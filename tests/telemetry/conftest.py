import pytest

from weir.actors import Models
from weir.bus import Bus
from weir.telemetry import Telemetry, read_traces


@pytest.fixture
def traced(tmp_path):
    """Run one turn into a trace file, and read it back."""

    async def traced(app, request, models=None, record="payloads", **options):
        bus = (app if isinstance(app, Bus) else Bus(app)).provide(models or Models())
        with Telemetry(file=tmp_path / "trace.json") as telemetry:
            async with bus.observe(telemetry.tracer_provider, record=record):
                bus.session().start(bus.actors[0], request, **options)
        return read_traces(tmp_path / "trace.json")

    return traced
