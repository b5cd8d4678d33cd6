"""The MCP door: streamable HTTP at /mcp, and stdio."""
