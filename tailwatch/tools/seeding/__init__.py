"""What `tailwatch seed` does: read an export, and add it to a server or reconcile the server with it."""
