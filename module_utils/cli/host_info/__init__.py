"""Describes every store on a host in one call, since an Ansible round trip costs more than most of this work."""
