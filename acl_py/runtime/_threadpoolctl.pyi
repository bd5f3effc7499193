"""Importing it registers acl_py with threadpoolctl."""
