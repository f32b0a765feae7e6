"""Runs a call's link."""
