"""The mission's own hand-written policy."""
