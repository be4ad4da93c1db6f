"""One module per file format. Each lists a file's arrays by name, and loads those that are asked for."""
