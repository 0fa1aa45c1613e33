"""What runs on the workstation: the role's steps, and the reports."""
