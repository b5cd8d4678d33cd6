"""Outside mail accounts over IMAP and SMTP. Imports nothing from the gateway."""
