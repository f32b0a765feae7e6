"""Runs programs, in parallel and within make's jobserver."""
