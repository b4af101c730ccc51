"""Who may see which resources."""
