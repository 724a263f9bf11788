"""How costs grow with the number of rhythms."""

ROWS = []
