"""Reading and writing users' text files and tables."""
