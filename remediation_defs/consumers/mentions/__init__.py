"""Files that name a changed table and column, and that no other source has judged."""
