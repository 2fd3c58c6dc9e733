"""The accounts that the seed makes and the tests use. Both import this, so it needs no package."""

from typing import NamedTuple


class Account(NamedTuple):
    """The shop and its dashboard ask for the email, and Django's admin for the username."""

    username: str
    email: str
    first_name: str
    last_name: str
    password: str | None = None


ADMIN = Account("admin", "admin@example.test", "Astrid", "Holm", "lantern-otter-41")
CUSTOMER = Account("cwright", "casey@example.test", "Casey", "Wright", "meadow-finch-73")
USER_TO_EDIT = Account("pquill", "perpetua@example.test", "Perpetua", "Quillfeather")
GROUPS = ("Editors", "Finance", "Support", "Warehouse")
