"""What the service and a worker agree on: how a worker starts, its frames and its budgets."""
