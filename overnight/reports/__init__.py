"""The views: `status`, `show`, `report`, `watch` and a run's live output. None changes a repository."""
