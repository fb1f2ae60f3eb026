"""Measuring on recorded sessions: replay, evaluation, training and their pages."""
