"""The settings file, and the policy that follows from it."""
