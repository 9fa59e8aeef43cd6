"""What is stored: git, a commit's snapshot, the spec, features, proofs, progress and the branch."""
