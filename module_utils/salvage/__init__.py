"""Sources in; rows and their account out."""
