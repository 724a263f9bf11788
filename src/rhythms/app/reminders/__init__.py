"""An agent's reminders and their limits, which the MCP server offers as tools."""
