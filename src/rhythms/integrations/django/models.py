"""The engine keeps its own tables. Django tells only an app with this module of a migration."""
