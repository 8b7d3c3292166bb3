"""One module for each tool that writes more than plain SQL.

Those for SQL give the up section, with every line where it was. Those for source code write
into a `Script`, and never run the code. Prisma, `alembic --sql` and `sqlmigrate` need none.
"""
