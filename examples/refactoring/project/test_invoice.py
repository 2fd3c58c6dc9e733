import unittest

from invoice import total
from pricing import calc


class InvoiceTest(unittest.TestCase):
    def test_the_discount_is_for_each_line(self):
        assert calc(100, 10) == 900
        assert total([(100, 10), (50, 1)]) == 950
