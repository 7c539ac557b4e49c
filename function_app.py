"""What the Functions host loads. It looks for exactly one app object here."""

import sys
from pathlib import Path

import azure.functions as func

sys.path.insert(0, str(Path(__file__).parent / "shared"))

from functions import batches, event_grid, queues, status, timer

app = func.FunctionApp()
app.register_blueprint(timer.blueprint)
app.register_blueprint(queues.blueprint)
app.register_blueprint(event_grid.blueprint)
app.register_blueprint(batches.blueprint)
app.register_blueprint(status.blueprint)
