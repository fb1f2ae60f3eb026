name: jev-prune
version: "1"
description: Cut stale tool output from the context instead of summarising it.
kind: standalone
