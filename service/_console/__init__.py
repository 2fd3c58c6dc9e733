"""What the console's page can see and do. `_http/console.py` has its routes."""
