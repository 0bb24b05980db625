"""The tools with which an agent writes graphs, over the Model Context Protocol.

Each tool calls routes of the HTTP API, so it can do nothing that its caller could not do there.
"""
