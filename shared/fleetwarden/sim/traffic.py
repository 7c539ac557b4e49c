"""A synthetic day of demand, for when no measured trace is at hand."""

import math
import random
from datetime import datetime

# Hour of the day, width in hours, and height of each rise above the night's level.
_RISES = ((10.5, 2.2, 0.62), (15.0, 2.6, 0.70), (20.5, 1.3, 0.45), (12.7, 0.15, 0.18))
_NIGHT = 0.12
_NOISE = 0.02


def synthetic_demand(at: datetime) -> float:
    """From about 0.1 at night to about 1 at the peak. The same minute always gives the same."""
    hour = at.hour + at.minute / 60
    level = _NIGHT + sum(
        height * math.exp(-(((hour - centre) / width) ** 2)) for centre, width, height in _RISES
    )
    return level * random.Random(int(at.timestamp()) // 60).gauss(1, _NOISE)
