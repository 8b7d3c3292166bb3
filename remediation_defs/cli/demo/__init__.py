"""The demo's story. A chapter is a module with `tell(stage)`, listed in commands/demo.py."""
