"""The ways to start a guest: under bubblewrap, in a Docker container, or unconfined."""
