"""A directory that `alias` puts on `sys.path`."""
