"""The gate's rules, one in each file. registry.py lists them."""
