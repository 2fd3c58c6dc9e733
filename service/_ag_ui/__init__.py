"""The AG-UI 1.0 protocol, built on the service's Python API and bound by its privacy rules."""
