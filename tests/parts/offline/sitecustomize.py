"""Python imports this at start-up, so the tests' subprocesses get the guard from PYTHONPATH."""

import loopback_only

loopback_only.install()
