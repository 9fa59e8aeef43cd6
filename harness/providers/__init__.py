"""The three protocols, and what it takes to speak them to a real endpoint."""
