"""What outlives a restart: the definitions seen and approved, and quarantines."""
