from pricing import calc


def total(lines: list[tuple[int, int]]) -> int:
    return sum(calc(cents, quantity) for cents, quantity in lines)
