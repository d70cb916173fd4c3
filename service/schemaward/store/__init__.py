"""What outlives a restart and is shared by replicas. One set of SQL serves both SQLite and PostgreSQL."""
