"""Fails each file-changing step of an operation in turn, and checks what is left."""
