"""State and journal, in Blob Storage or a local folder."""
