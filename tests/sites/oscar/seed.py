"""Makes the database, search index and media in the working directory, the same each time."""

import itertools
import os
import random
import shutil
from decimal import Decimal

import django
from accounts import ADMIN, CUSTOMER, GROUPS, USER_TO_EDIT
from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.management import call_command
from django.db import transaction
from django.test import Client
from oscar.core.loading import get_class, get_model

CATEGORIES = {
    "Audio > Headphones": ("Headphones", 46),
    "Audio > Speakers": ("Speaker", 24),
    "Computing > Keyboards": ("Keyboard", 24),
    "Computing > Mice": ("Mouse", 22),
    "Computing > Webcams": ("Webcam", 18),
    "Home > Doorbells": ("Doorbell", 16),
    "Home > Lamps": ("Lamp", 20),
}
BRANDS = ("Alder", "Brook", "Cinder", "Drift", "Elm", "Flint")
CONNECTIONS = ("Wired", "Wireless")
COLOURS = ("Black", "Green", "Silver", "White")
FIRST_NAMES = ("Amir", "Bea", "Chen", "Dara", "Emil", "Fay", "Goran", "Hana", "Ivo", "June")
LAST_NAMES = (
    *("Adeyemi", "Berg", "Costa", "Dubois", "Evans", "Fischer", "Gupta"),
    *("Haddad", "Ito", "Jensen", "Kowalski", "Lopez", "Murphy", "Nguyen"),
)


def add_products():
    create_category = get_class("catalogue.categories", "create_from_breadcrumbs")
    partner = get_model("partner", "Partner").objects.create(name="Central Depot")
    kind = get_model("catalogue", "ProductClass").objects.create(name="Electronics")
    for code in ("connection", "colour"):
        kind.attributes.create(name=code.title(), code=code, type="text")

    # No two products share a model number or a price, so "the cheapest" has one answer.
    chance = random.Random(1)
    total = sum(count for _, count in CATEGORIES.values())
    models = chance.sample(range(100, 1000), total)
    pennies = chance.sample(range(1500, 20000), total)

    for breadcrumbs, (noun, count) in CATEGORIES.items():
        category = create_category(breadcrumbs)
        for _ in range(count):
            brand, model = chance.choice(BRANDS), models.pop()
            connection, colour = chance.choice(CONNECTIONS), chance.choice(COLOURS)
            product = get_model("catalogue", "Product")(
                product_class=kind,
                upc=f"700000000{model}",
                title=f"{brand} {model} {connection} {noun}",
                description=f"<p>{connection} {noun.lower()} by {brand}, in {colour.lower()}. "
                "Made for everyday use, with a quick start guide and a two-year guarantee.</p>",
            )
            product.attr.connection = connection
            product.attr.colour = colour
            product.save()
            product.categories.add(category)
            product.stockrecords.create(
                partner=partner,
                partner_sku=f"SKU-{model}",
                price=Decimal(pennies.pop()) / 100,
                num_in_stock=chance.choice((0, 4, 12, 30)),
            )


def add_users():
    users = apps.get_model("auth", "User").objects
    for name in GROUPS:
        apps.get_model("auth", "Group").objects.create(name=name)
    users.create_superuser(**ADMIN._asdict())
    users.create_user(**CUSTOMER._asdict())
    users.create_user(**USER_TO_EDIT._asdict())
    for first, last in itertools.product(FIRST_NAMES, LAST_NAMES):
        username = f"{first}.{last}".lower()
        users.create_user(username, f"{username}@example.test", first_name=first, last_name=last)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    django.setup()
    # The index is built once at the end, and not after each product.
    apps.get_app_config("haystack").signal_processor.teardown()

    call_command("migrate", run_syncdb=True, verbosity=0)
    with transaction.atomic():
        call_command("oscar_populate_countries")
        add_products()
        add_users()
    call_command("update_index", verbosity=0)

    settings.MEDIA_ROOT.mkdir()
    shutil.copy(finders.find("oscar/img/image_not_found.jpg"), settings.MEDIA_ROOT)
    # One visit makes the thumbnail and compiles the modules that each copy would need at its start.
    response = Client(SERVER_NAME="127.0.0.1").get("/catalogue/")
    assert response.status_code == 200, response


if __name__ == "__main__":
    main()
