"""The commands that take more than one public call. Each is imported only when it runs."""
