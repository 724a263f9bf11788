"""The chaos run: real replicas under random faults, and a checker that trusts none of them."""
