"""Flags and printing only."""
