"""Everything that talks to Azure, other than the store."""
