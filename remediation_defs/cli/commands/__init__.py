"""One module for each command. Every start imports them all, so heavy imports stay lazy.

A module has a function of its own name, with any `OPTIONS` for Typer, or a `group` of subcommands.
"""
