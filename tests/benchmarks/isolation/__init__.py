"""What one tenant's costly use does to another tenant. docs/operations/performance.md gives the method."""
