from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from skillbox import Context

SKILL_DEFINITION = {
    "name": "meeting_times",
    "description": "Finds the hours of a day that are working hours in every one of several time zones.",
    "input_schema": {
        "type": "object",
        "properties": {
            "zones": {
                "type": "array",
                "items": {"type": "string"},
                "minItems": 1,
                "description": "Such as Europe/Vienna. The date is the first one's.",
            },
            "date": {"type": "string", "description": "As YYYY-MM-DD."},
            "from_hour": {"type": "integer", "minimum": 0, "maximum": 23, "default": 9},
            "to_hour": {"type": "integer", "minimum": 1, "maximum": 24, "default": 17},
        },
        "required": ["zones", "date"],
    },
}


async def execute(inp: dict[str, Any], context: Context) -> str:
    zones = [ZoneInfo(name) for name in inp["zones"]]
    day = date.fromisoformat(inp["date"])
    earliest, latest = inp.get("from_hour", 9), inp.get("to_hour", 17) - 1
    midnight = datetime.combine(day, time(), zones[0]).astimezone(UTC)
    slots = []
    # A day on which the clocks go back has 25 hours.
    for hours in range(25):
        starts = [(midnight + timedelta(hours=hours)).astimezone(zone) for zone in zones]
        if starts[0].date() == day and all(earliest <= start.hour + start.minute / 60 <= latest for start in starts):
            slots.append(", ".join(f"{start:%a %H:%M} {start.tzinfo}" for start in starts))
    return "\n".join(slots) or "No hour of that day is a working hour in all of them."
