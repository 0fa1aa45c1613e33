"""Telling people: the text of an alert, the services that carry it, and retries."""
