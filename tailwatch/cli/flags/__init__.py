"""The flags of each command. These modules import little, so that every command starts quickly."""
