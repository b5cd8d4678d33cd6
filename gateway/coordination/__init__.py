"""Several agents in one repository: projects, identities, file reservations, the commit guard, the Git archive."""
