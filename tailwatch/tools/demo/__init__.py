"""The configuration and policy that `tailwatch demo` runs."""
