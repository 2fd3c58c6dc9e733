"""Steps that touch the outside world or wait for a person, and the turns that run them."""
