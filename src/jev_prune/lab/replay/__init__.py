"""What pruning would have done to recorded sessions, beside the alternatives."""
