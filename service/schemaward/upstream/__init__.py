"""The ways out to a server: a process or HTTP, and logins."""
