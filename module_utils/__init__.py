"""The engine: standard library only, Python 3.9 and later, nothing of Ansible."""
