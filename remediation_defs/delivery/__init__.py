"""Plans, their authorisation, and the outbox that performs their effects."""
