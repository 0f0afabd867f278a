"""Ops that are compositions of native ones."""
