"""Repairing SQL that is written in the files of a repository, whichever tool runs it."""
