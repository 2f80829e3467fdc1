"""What the benchmarks share.

accounts   pgbench's database, loaded once and prewarmed on every side
build      compiling a benchmark's C code
capacity   how many connections a machine can hold
chart      charts of the ratios in a table
cli        common options, the entry point and progress lines
cluster    temporary installations and servers
hugepages  reserving huge pages for the length of a run
lookups    the cases of pgbench -S, and their tables
loopback   TCP and SSL connections to a server
memory     a server's memory
pgbench    running pgbench and reading its output
pgbouncer  a connection pooler in front of a server
profile    where a server's time goes, by perf
report     tables, and the description of the machine
rounds     alternating rounds and their statistics
sides      choosing and running the sides of a comparison with threads
counts     instructions and system calls
"""
