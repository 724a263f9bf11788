"""`python -m rhythms`."""

from rhythms.cli import main

main()
