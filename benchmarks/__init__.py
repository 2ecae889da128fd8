"""Speed and learning, each measured beside a peer in one run."""
