"""The process that a host starts for `proxy --shared`. The relay runs in the service, so this loads almost nothing.

Hosts start many at once and wait only a second for them. What a warm start does not need is imported where it is used.
"""
