# A method cannot be dropped while a column is being given it, nor the reverse.
# Two methods with the same id cannot be created at the same time.

setup
{
	CREATE EXTENSION test_compression;
	CREATE ACCESS METHOD racy TYPE COMPRESSION HANDLER my_compression_handler;
	CREATE TABLE tab (t text);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS tab, tab2;
	DROP EXTENSION test_compression CASCADE;
}

session s1
setup			{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step s1_alter	{ ALTER TABLE tab ALTER t SET COMPRESSION racy; }
step s1_create	{ CREATE TABLE tab2 (t text COMPRESSION racy); }
step s1_retain	{ ALTER TABLE tab ALTER t SET (compression_retained = 'racy'); }
step s1_method	{ CREATE ACCESS METHOD edknxurb TYPE COMPRESSION HANDLER my_compression_handler; }
step s1_commit	{ COMMIT; }
step s1_abort	{ ROLLBACK; }

session s2
setup			{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN PERFORM 1; END $$; }
step s2_drop	{ DROP ACCESS METHOD racy; }
step s2_method	{ CREATE ACCESS METHOD vrsvxkqp TYPE COMPRESSION HANDLER my_compression_handler; }
step s2_commit	{ COMMIT; }

permutation s1_alter s2_drop s1_commit s2_commit
permutation s1_create s2_drop s1_commit s2_commit
permutation s1_retain s2_drop s1_commit s2_commit
permutation s1_alter s2_drop s1_abort s2_commit
permutation s2_drop s1_alter s2_commit s1_commit
permutation s1_method s2_method s1_commit s2_commit
