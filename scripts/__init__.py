"""What builds, checks and measures the project. Run a module from the root, with `python -m`."""
