"""Layer two: one attempt at one feature, `session(Job) -> Outcome`."""
