"""The role's steps: variables in, module calls, lines and reports out."""
