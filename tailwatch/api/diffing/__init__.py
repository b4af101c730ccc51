"""Answer a request for a diff: compare each changed subscription, and word the result."""
