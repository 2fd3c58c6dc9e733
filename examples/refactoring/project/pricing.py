def calc(cents: int, quantity: int) -> int:
    """The price of a line, with a tenth off from ten items."""
    return cents * quantity * (9 if quantity >= 10 else 10) // 10
