"""The whole job without a key: recorded replies, and a real sandbox, tests, gate and git."""
