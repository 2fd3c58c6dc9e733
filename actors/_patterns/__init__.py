"""Ways to decide who works next. Each is a function that returns an ordinary actor."""
