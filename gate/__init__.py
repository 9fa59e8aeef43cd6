"""What is true: features, proofs and the evidence for them. It holds no model."""
