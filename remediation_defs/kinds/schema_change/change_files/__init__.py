"""Reading a change file: a YAML list, or a migration as its tool writes it.

Every migration becomes SQL in a `Script`, the SQL becomes steps, and the steps are folded.
"""
