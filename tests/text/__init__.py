"""Tests of acl_py.text. It is a package so that other tests can use its small models."""
