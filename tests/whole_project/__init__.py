"""A seeded, stateful property test of a whole project. README.md says how to run it."""
