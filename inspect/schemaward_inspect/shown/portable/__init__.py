"""An input schema in the subset of JSON Schema that frameworks and model providers all take."""
