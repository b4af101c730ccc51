"""What is stored and how: key layouts, versioned encodings, RocksDB tables and their changelogs."""
