"""Alarms and their causes."""
