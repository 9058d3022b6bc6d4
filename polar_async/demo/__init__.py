"""Rule-based agents on a loopback server, for trying the product with no key."""
