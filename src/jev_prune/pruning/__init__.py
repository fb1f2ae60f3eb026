"""Deciding what to cut. Pure functions: nothing here reads or writes anything."""
