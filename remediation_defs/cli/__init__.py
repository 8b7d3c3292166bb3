"""The `remediate` command. Heavy imports stay inside the commands that need them."""
