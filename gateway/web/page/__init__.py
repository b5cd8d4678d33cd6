"""The web page at /mail, for the person in charge."""
