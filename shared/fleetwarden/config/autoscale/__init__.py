"""Azure Monitor autoscale settings as pools: `read_settings`, then `convert` for each."""

from fleetwarden.config.autoscale.documents import MAX_BYTES, read_settings
from fleetwarden.config.autoscale.setting import convert
from fleetwarden.config.autoscale.template import Deployment, Found

__all__ = ["MAX_BYTES", "Deployment", "Found", "convert", "read_settings"]
