"""What the benchmarks share.

cli        common options, the entry point and progress lines
cluster    temporary installations and servers
hugepages  reserving huge pages for the length of a run
pgbench    running pgbench and reading its output
report     tables, and the description of the machine
rounds     alternating rounds and their statistics
counts     instructions and system calls
"""
