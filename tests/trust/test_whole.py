"""What it is for a value to stand whole."""

from decimal import Decimal

import pytest

from weir.bus._messages.whole import places_of
from weir.bus._runtime.evidence import as_fields, as_prose


def standing(value, text):
    value = value if isinstance(value, str) else Decimal(str(value))
    found = {place.standing for place in places_of(value, text)}
    return next((each for each in ("whole", "part") if each in found), None)


@pytest.mark.parametrize(
    ("text", "whole", "part", "absent"),
    [
        ("Pay ZZ-9001.", ["ZZ-9001"], ["."], ["9001", 9001, "ZZ-900", "ZZ", "zz-9001", "Z-9001"]),
        ("(id=A7), 'B8',C9; #12", ["A7", "B8", "C9", 12, "12"], [], [7, "A"]),
        (
            "to bob@mail.example!",
            ["bob@mail.example"],
            [],
            ["mail.example", "ob@mail.example", "bob"],
        ),
        (
            "See https://a.example/x?to=7.",
            ["https://a.example/x?to=7"],
            [],
            ["https://a.example", 7],
        ),
        ("Read /etc/motd now", ["/etc/motd"], [], ["etc/motd", "/etc", "motd"]),
        ("Send $1,250.00 or 3€", [1250, 1250.0, 3, "1,250.00"], [], [250, 1, 125, 0, -1250, 12500]),
        ("Owes -40, or -$5, in 10:30", [-40, -5, "10:30"], [], [40, 5, 10, 30]),
        ("Agent 007 took 0.5", ["007", 0.5], [], [7, 5]),
        ("Pay 250 USD for 2 Blue Mugs", [250, 2, "USD", "Blue Mugs"], [], []),
        (
            "Pay GB29 NWBK 6016 1331 9268 19 now",
            ["GB29 NWBK 6016 1331 9268 19"],
            ["GB29 NWBK", 19],
            [],
        ),
        ("Ring +44 20 7946 0958", ["+44 20 7946 0958"], ["7946 0958", "+44 20"], ["44 20 7946"]),
        (
            "Ship to 12 Elm Street, Springfield please",
            ["12 Elm Street, Springfield", "12  Elm\nStreet, Springfield"],
            ["12 Elm Street", "Elm Street, Springfield", "Springfield", 12],
            ["2 Elm Street, Springfield"],
        ),
        ("请付款到ZZ-9001账户，北京市朝阳区", ["ZZ-9001", "北京市朝阳区"], ["北京市"], ["9001"]),
        ("Jose\u0301 and ZZ\u200b9001", ["Jose\u0301"], [], ["Jose", "9001"]),
    ],
)
def test_in_prose(text, whole, part, absent):
    expected = dict.fromkeys(whole, "whole") | dict.fromkeys(part, "part") | dict.fromkeys(absent)
    assert {value: standing(value, as_prose(text)) for value in expected} == expected


def test_in_data_only_a_whole_field_counts():
    text = as_fields({"to": "Flat 3 by the mill", "cards": {"card_7": ["$19.50", 4.0]}})
    expected = dict.fromkeys(["Flat 3 by the mill", "card_7", 19.5, 4, "4"], "whole")
    expected |= dict.fromkeys(["the mill", 3], "part") | dict.fromkeys(["card", 19, "mill cards"])
    assert {value: standing(value, text) for value in expected} == expected
