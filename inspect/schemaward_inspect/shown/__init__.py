"""The form of a tool that a host is shown: it accepts all that the enforced one does, and is cheap to validate by."""
