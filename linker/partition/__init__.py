"""Splitting one target's link into parts that run in parallel and are cached one by one."""
