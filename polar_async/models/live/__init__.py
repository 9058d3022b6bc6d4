"""Servers that answer at once: their replicas, health, load and quotas."""
