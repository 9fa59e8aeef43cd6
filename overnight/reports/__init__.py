"""The morning after: `status`, `show`, `report` and `watch`. Nothing here changes a repository."""
