"""One module for each command. Each has `register(app)`, and keeps heavy imports lazy."""
