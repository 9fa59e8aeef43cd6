"""Turns a spec into `init.sh`, a scaffold and a feature list, and replans when the spec changes."""
