"""Things that train."""
