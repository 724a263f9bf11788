"""The loops that fire, dispatch and tidy up, and the transactions that they are made of."""
