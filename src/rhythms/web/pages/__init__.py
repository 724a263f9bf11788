"""The dashboard's pages. They only read: a button calls the API, as any other client does."""
