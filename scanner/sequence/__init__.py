"""Moving scenes: recording bursts, and reconstructing sequences."""
