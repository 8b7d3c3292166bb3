"""What `remediate doctor` checks. It writes nothing outside the state folder."""
