"""``python -m manifit``."""

from manifit._cli.app import main

main()
