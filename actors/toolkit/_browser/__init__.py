"""Tools that drive a real browser. They know nothing of any site."""
