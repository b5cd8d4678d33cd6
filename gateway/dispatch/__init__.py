"""Reads the event log, and acts on it: wakes, webhooks and NATS."""
