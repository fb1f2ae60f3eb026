name: jev-prune
version: "1"
description: Free room in a full context by selecting, not summarising.
kind: standalone
