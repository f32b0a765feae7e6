"""Holds what is known of GPUs: target IDs, processors, releases and occupancy."""
