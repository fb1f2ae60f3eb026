"""One adapter for each agent framework. docs/frameworks.md shows how they are used."""
