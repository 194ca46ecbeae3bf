"""The `fenlei` command. Only this package knows flags, and only it prints."""
