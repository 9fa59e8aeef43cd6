"""Layer one: from a spec to `init.sh`, a scaffold and a feature list."""
