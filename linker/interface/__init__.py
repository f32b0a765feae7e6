"""Defines the request, jobs and errors of a link, and what its caller lends it."""
