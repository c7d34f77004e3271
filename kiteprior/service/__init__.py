"""`serve`: several monitors, live, with a journal of alarms and their outputs."""
