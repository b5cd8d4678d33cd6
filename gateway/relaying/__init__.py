"""Runs the relay inside the server, and supplies the Office that it asks for."""
