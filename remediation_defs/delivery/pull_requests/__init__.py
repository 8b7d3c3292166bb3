"""Review on GitHub: pushed branches, draft pull requests and the producer's commit status."""
