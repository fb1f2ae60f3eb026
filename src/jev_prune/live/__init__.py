"""Pruning a running session: what every host, the gateway and the library share."""
