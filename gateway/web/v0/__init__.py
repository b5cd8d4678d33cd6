"""The HTTP API: the routes of AgentMail's /v0, as its SDK uses them."""
