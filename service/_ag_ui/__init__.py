"""AG-UI 1.0 over the service's own API, whose privacy rules are the only ones that it has."""
