"""Gmail and Outlook as documents and users' logs describe them, on loopback. They share no code with the relay."""
