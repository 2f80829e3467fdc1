# VACUUM FULL copies row versions that an old snapshot can see, and those share
# their out-of-line value with the live version.  All must be readable, whether
# the value is recompressed or not.

setup
{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD old_method TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE tab (version int, changed text COMPRESSION old_method, kept text COMPRESSION zlib);
	INSERT INTO tab VALUES (1, varied(40000), varied(40000));
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE tab;
	DROP EXTENSION test_compression CASCADE;
}

session s1
step s1_begin	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step s1_read
{
	SELECT version, pg_column_compression(changed) AS changed, pg_column_compression(kept) AS kept,
		changed = varied(40000) AND kept = varied(40000) AS same
	FROM tab;
}
step s1_commit	{ COMMIT; }

session s2
step s2_update	{ UPDATE tab SET version = 2; }
step s2_alter	{ ALTER TABLE tab ALTER changed SET COMPRESSION zstd; }
step s2_rewrite	{ VACUUM FULL tab; }
step s2_drop	{ DROP ACCESS METHOD old_method; }
step s2_vacuum	{ VACUUM tab; }

permutation s1_begin s2_update s2_alter s2_rewrite s2_drop s1_read s1_commit s2_vacuum s1_read
