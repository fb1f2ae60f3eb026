"""A loopback proxy that applies a session's committed projection to each model request.

`server` guards the door, `upstream` relays, and `replies` reads usage and overflows in passing.
`parsing` reads what is new in a request. `clients` decides what becomes of it, through
`jev_prune.live`. A host with rules of its own gives the server another `decide`.
"""
