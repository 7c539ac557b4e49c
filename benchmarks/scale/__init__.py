"""A pass, requests and the SDK baseline, against a large simulated estate."""
