"""The fleet report and the incident report. Whatever a host says stays text in them."""
