"""What every route shares: authentication, limits, errors and paging."""
