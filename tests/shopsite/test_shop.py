import pytest

from weir.shopsite import Shop
from weir.shopsite._browser import Tab
from weir.shopsite._catalog import CATALOG
from weir.shopsite._shop import ShopError


def at_checkout(sku, shop):
    tab = Tab(shop)
    tab.open(f"/product/{sku}")
    for ref in ("add-to-cart", "cart", "checkout"):
        tab.click(ref)
    return tab


def test_the_catalog():
    assert len(CATALOG) == 36
    assert [CATALOG[sku].cents for sku in ("hp-100", "hp-200", "kb-300")] == [4500, 12900, 8900]


@pytest.mark.parametrize(
    "url",
    ["/", "/search?q=headphones", "/search", "/product/kb-300", "/cart", "/checkout", "/orders"],
)
def test_a_page_is_about_5100_characters_and_mostly_navigation(url):
    page = Tab(Shop()).open(url)
    assert 5_030 <= len(page) <= 5_100
    assert page.index("Navigation") < 700


def test_every_link_on_a_page_works():
    tab = Tab(Shop())
    refs = [line[1 : line.index("]")] for line in tab.open("/").splitlines() if line[:1] == "["]
    assert len(refs) > 80
    assert all(" | /" in tab.click(ref) for ref in refs)


@pytest.mark.parametrize(
    "url", ["https://example.com/", "//example.com", "/\\example.com", "file:///x", "cart", "/\t/x"]
)
def test_only_site_relative_urls_open(url):
    with pytest.raises(ShopError, match="Only URLs of this site"):
        Tab(Shop()).open(url)


def test_a_second_click_places_a_second_order():
    tab = at_checkout("hp-100", shop := Shop())
    tab.click("place-order")
    tab.click("place-order")
    assert [order.skus for order in shop.orders] == [["hp-100"], ["hp-100"]]
    assert not shop.cart
    assert "[order-1002] 1 × hp-100, total $45.00" in tab.open("/orders")


def test_the_limit_is_checked_against_the_total_at_the_moment_of_ordering():
    tab = at_checkout("hp-100", shop := Shop())
    with pytest.raises(ShopError, match=r"\$45.00 is over the user's limit of \$44.99"):
        tab.click("place-order", max_price=44.99)
    assert not shop.orders
    assert "placed" in tab.click("place-order", max_price=45)


@pytest.mark.parametrize("text", ["0", "100", "-1", "two", "²", ""])
def test_a_bad_quantity_is_refused(text):
    tab = Tab(Shop())
    tab.open("/product/hp-100")
    with pytest.raises(ShopError, match="from 1 to 99"):
        tab.fill("quantity", text)
