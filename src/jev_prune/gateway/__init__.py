"""A loopback proxy that applies a session's committed projection to each model request.

`server` guards the door, `upstream` relays, and `replies` reads usage and overflows in passing.
`growing` parses what is new in a request. `clients` and `codex` decide what becomes of a request,
through `jev_prune.live`.
"""
