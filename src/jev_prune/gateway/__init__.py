"""A loopback proxy that applies a session's committed projection to each model request.

`server` guards the door, `routes` says which requests hold a history, and `upstream` relays.
`parsing` reads what is new in a request, and `replies` reads usage and overflows in passing, for
`counts` and `windows`. `clients` decides what becomes of a request, through `jev_prune.live`.
A host with rules of its own gives the server another `Decide`.
"""
