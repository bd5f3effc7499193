"""Other libraries, each called in its fastest way, for the benchmarks to time beside acl_py."""
