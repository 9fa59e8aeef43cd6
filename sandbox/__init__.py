"""Disposable checkouts, and the confinement of the commands that run in them. Start with `pool.py`."""
