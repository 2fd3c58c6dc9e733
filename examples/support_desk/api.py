"""The desk in a FastAPI service. Customers talk to it, and only staff answer its questions."""

import hmac
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from fastapi import FastAPI, Request
from strands.models import Model

from weir.actors import Models, budget, open_model
from weir.journal import Journal
from weir.service import Caller, Service

from .desk import BackOffice, new_bus


def authenticate(request: Request) -> Caller | None:
    """X-Tenant and X-Customer must come from a gateway that has signed the customer in."""
    if token := request.headers.get("x-staff-token"):
        known = hmac.compare_digest(token.encode(), os.environ["DESK_STAFF_TOKEN"].encode())
        return Caller("staff", access="all") if known else None
    tenant, customer = request.headers.get("x-tenant"), request.headers.get("x-customer")
    if not (tenant and customer):
        return None
    return Caller(repr((tenant, customer)), {"tenant": tenant, "customer": customer}, "talk")


def create_app(
    office: BackOffice | None = None, model: Model | None = None, journal: str = "desk.db"
) -> FastAPI:
    bus = new_bus(office or BackOffice()).with_journal(Journal(journal))
    service = Service(bus, pins={"max_refund": 50}, budget=budget(model_calls=100))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with nullcontext(model) if model else open_model(os.environ["DESK_MODEL"]) as opened:
            bus.provide(Models(opened))
            async with service:
                yield

    app = FastAPI(lifespan=lifespan)
    app.state.bus = bus
    app.mount("/desk", service.asgi(authenticate=authenticate))
    return app
