"""From a command's options to the app that it runs, with its models, journal and tracing."""
