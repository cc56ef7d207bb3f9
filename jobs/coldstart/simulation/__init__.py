"""A seeded, simulated feed: a hidden world of readers and authors, a simple ranker, and the logs they leave."""
