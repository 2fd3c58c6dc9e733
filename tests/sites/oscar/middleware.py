import time

from django.conf import settings
from django.urls import reverse

LONGEST_HOLD = 60


def hold_orders(get_response):
    """Hold back the answer to a request that placed an order, while the file `hold` exists.

    This is the outermost middleware, so the order and the session are already committed, and the
    database is free for other requests. The file `held` tells the test that an answer is waiting.
    """
    hold, held = settings.DATA / "hold", settings.DATA / "held"

    def middleware(request):
        response = get_response(request)
        if hold.exists() and response.get("Location") == reverse("checkout:thank-you"):
            held.touch()
            deadline = time.monotonic() + LONGEST_HOLD
            while hold.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        return response

    return middleware
