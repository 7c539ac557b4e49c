"""Real components that the tests run on loopback, and the fixtures that start them."""
