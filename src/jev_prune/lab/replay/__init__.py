"""What pruning would have done to recorded sessions, beside three alternatives."""
