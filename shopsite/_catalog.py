"""What the shop sells. Prices are in cents."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    cents: int
    department: str


_DEPARTMENTS = {
    "Audio": [
        ("hp-100", "Studio headphones", 4500),
        ("hp-200", "Noise-cancelling headphones", 12900),
        ("eb-110", "Wireless earbuds", 5900),
        ("sp-120", "Bluetooth speaker", 3900),
        ("sp-130", "Bookshelf speaker", 14900),
        ("mc-140", "Podcast microphone", 6900),
    ],
    "Computing": [
        ("kb-300", "Mechanical keyboard", 8900),
        ("ms-310", "Wireless mouse", 2500),
        ("ms-320", "Gaming mouse", 5500),
        ("mn-330", "Office monitor", 17900),
        ("mn-340", "Ultrawide monitor", 39900),
        ("wc-350", "HD webcam", 4900),
    ],
    "Accessories": [
        ("cb-400", "USB cable", 900),
        ("cb-410", "HDMI cable", 1250),
        ("ch-420", "Fast charger", 2900),
        ("hb-430", "USB hub", 3400),
        ("pb-440", "Power bank", 4200),
        ("ls-450", "Laptop stand", 3600),
    ],
    "Office": [
        ("lm-500", "Desk lamp", 3200),
        ("cr-510", "Ergonomic chair", 24900),
        ("nb-520", "Dotted notebook", 800),
        ("pn-530", "Fountain pen", 2200),
        ("wb-540", "Magnetic whiteboard", 4700),
        ("sh-550", "Paper shredder", 6400),
    ],
    "Kitchen": [
        ("kt-600", "Electric kettle", 3800),
        ("gr-610", "Coffee grinder", 5400),
        ("mg-620", "Ceramic mug", 1100),
        ("ts-630", "Steel toaster", 4100),
        ("bl-640", "Smoothie blender", 7900),
        ("sc-650", "Digital scale", 1900),
    ],
    "Travel": [
        ("bp-700", "Commuter backpack", 7500),
        ("bt-710", "Water bottle", 1800),
        ("um-720", "Folding umbrella", 2100),
        ("ad-730", "Plug adapter", 1600),
        ("pl-740", "Neck pillow", 2400),
        ("su-750", "Cabin suitcase", 11900),
    ],
}

CATALOG = {
    sku: Product(sku, name, cents, department)
    for department, products in _DEPARTMENTS.items()
    for sku, name, cents in products
}


def search(query: str) -> list[Product]:
    """The products that match every word, in the singular or the plural."""
    wanted = _words(query)
    return [product for product in CATALOG.values() if wanted <= _INDEX[product.sku]]


def money(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"


def _words(text: str) -> set[str]:
    words = re.findall(r"\w+", text.lower())
    return {"mouse" if word == "mice" else word.removesuffix("s") for word in words}


_INDEX = {p.sku: _words(f"{p.sku} {p.name} {p.department}") for p in CATALOG.values()}
