"""ECMA-262 patterns: one parser, whose tree is written out for each engine and judged for speed."""
