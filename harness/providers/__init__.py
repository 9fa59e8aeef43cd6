"""The model providers. Each has one file that implements `base.Provider`, and a line in `endpoints.py`."""
