"""Values, times, errors and the state protocol, which every other part uses."""
