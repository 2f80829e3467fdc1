/*-------------------------------------------------------------------------
 *
 * pgrw.c
 *	  Read and update random rows of a small table, from many connections.
 *
 * Each client is a thread with a connection of its own, chosen by libpq's
 * environment variables.  The program creates the table pgrw, and drops it
 * after checking that its sum equals the number of updates.  It prints one
 * "name value" line per result.  benchmarks/pgrw builds and runs it.
 *
 *-------------------------------------------------------------------------
 */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <libpq-fe.h>

/* The latency histogram starts at a microsecond, in steps of 2%. */
#define BUCKET_RATIO	1.02
#define NUM_BUCKETS		1200

/* The server makes five custom plans before it considers a generic one. */
#define PRIMING_RUNS	6

#define SELECT_SQL		"SELECT v FROM pgrw WHERE k = $1"
#define UPDATE_SQL		"UPDATE pgrw SET v = v + 1 WHERE k = $1"
#define UPSERT_SQL		"INSERT INTO pgrw VALUES ($1, 1) " \
						"ON CONFLICT (k) DO UPDATE SET v = pgrw.v + 1"

typedef enum Phase
{
	WARMING_UP,
	MEASURING,
	DRAINING,
} Phase;

typedef struct Client
{
	pthread_t	thread;
	PGconn	   *conn;
	unsigned short random_state[3];
	long		updates;		/* in all phases */
	long		measured;		/* transactions that ended while MEASURING */
	int			histogram[NUM_BUCKETS]; /* their latencies */
} Client;

static int	nrows = 100;
static int	nclients = 10;
static double update_share = 0.5;
static double seconds = 10;
static double warmup = 1;
static double zipf = 0;
static bool upsert = false;
static bool count_sleeps = false;

static double *cumulative_weights;	/* of the keys 1 to nrows */
static pthread_barrier_t start_barrier;
static _Atomic Phase phase = WARMING_UP;

static void
usage(void)
{
	puts("Usage: pgrw [OPTION]...\n"
		 "  --rows=N         rows in the table (100)\n"
		 "  --clients=N      connections, each with a thread (10)\n"
		 "  --updates=PCT    percentage of transactions that update (50)\n"
		 "  --seconds=S      length of the measurement (10)\n"
		 "  --warmup=S       seconds to discard first (1)\n"
		 "  --zipf=EXPONENT  weigh key k by 1/k^EXPONENT (0, uniform)\n"
		 "  --upsert         update with INSERT ... ON CONFLICT\n"
		 "  --sleeps         count the backends' sleeps; needs a local server");
}

static double
parse_number(const char *name, double min, double max)
{
	char	   *end;
	double		value = strtod(optarg, &end);

	if (end == optarg || *end != '\0' || !(value >= min && value <= max))
		errx(2, "--%s must be a number from %.10g to %.10g", name, min, max);
	return value;
}

static int
parse_count(const char *name, int max)
{
	double		value = parse_number(name, 1, max);

	if (value != floor(value))
		errx(2, "--%s must be an integer", name);
	return (int) value;
}

static void
parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"rows", required_argument, NULL, 'r'},
		{"clients", required_argument, NULL, 'c'},
		{"updates", required_argument, NULL, 'u'},
		{"seconds", required_argument, NULL, 's'},
		{"warmup", required_argument, NULL, 'w'},
		{"zipf", required_argument, NULL, 'z'},
		{"upsert", no_argument, NULL, 'U'},
		{"sleeps", no_argument, NULL, 'S'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0}
	};
	int			c;

	while ((c = getopt_long(argc, argv, "", options, NULL)) != -1)
	{
		switch (c)
		{
			case 'r':
				nrows = parse_count("rows", 100000000);
				break;
			case 'c':
				nclients = parse_count("clients", 100000);
				break;
			case 'u':
				update_share = parse_number("updates", 0, 100) / 100;
				break;
			case 's':
				seconds = parse_number("seconds", 0.1, 86400);
				break;
			case 'w':
				warmup = parse_number("warmup", 0, 86400);
				break;
			case 'z':
				zipf = parse_number("zipf", 0, 100);
				break;
			case 'U':
				upsert = true;
				break;
			case 'S':
				count_sleeps = true;
				break;
			case 'h':
				usage();
				exit(0);
			default:
				errx(2, "try --help");
		}
	}
	if (optind < argc)
		errx(2, "unexpected argument \"%s\"", argv[optind]);
}

static void *
allocate(size_t count, size_t size)
{
	void	   *memory = calloc(count, size);

	if (memory == NULL)
		err(1, "could not allocate memory");
	return memory;
}

static void
check_pthread(int error, const char *what)
{
	if (error != 0)
		errx(1, "could not %s: %s", what, strerror(error));
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

static void
pause_for(double duration)
{
	struct timespec time = {(time_t) duration, (long) (fmod(duration, 1) * 1e9)};

	while (nanosleep(&time, &time) != 0 && errno == EINTR)
		continue;
}

static PGconn *
connect_to_server(void)
{
	PGconn	   *conn = PQconnectdb("");

	if (PQstatus(conn) != CONNECTION_OK)
		errx(1, "%s", PQerrorMessage(conn));
	return conn;
}

/* Return the result of a command, or exit if it failed. */
static PGresult *
checked(PGconn *conn, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_COMMAND_OK &&
		PQresultStatus(result) != PGRES_TUPLES_OK)
		errx(1, "%s", PQerrorMessage(conn));
	return result;
}

static void
execute(PGconn *conn, const char *sql)
{
	PQclear(checked(conn, PQexec(conn, sql)));
}

static void
create_table(PGconn *conn)
{
	char		sql[100];

	execute(conn, "CREATE TABLE pgrw (k integer PRIMARY KEY, v integer)");
	snprintf(sql, sizeof(sql),
			 "INSERT INTO pgrw SELECT generate_series(1, %d), 0", nrows);
	execute(conn, sql);
}

/* Exit unless the table's sum is right, leaving the table for inspection. */
static void
check_sum(PGconn *conn, long updates)
{
	PGresult   *result = checked(conn, PQexec(conn, "SELECT sum(v) FROM pgrw"));
	long		sum = strtol(PQgetvalue(result, 0, 0), NULL, 10);

	PQclear(result);
	if (sum != updates)
		errx(1, "the table's sum is %ld after %ld updates", sum, updates);
}

static void
weigh_keys(void)
{
	double		sum = 0;

	cumulative_weights = allocate(nrows, sizeof(double));
	for (int i = 0; i < nrows; i++)
	{
		sum += pow(i + 1, -zipf);
		cumulative_weights[i] = sum;
	}
}

static int
random_key(Client *client)
{
	double		point = erand48(client->random_state) * cumulative_weights[nrows - 1];
	int			low = 0;
	int			high = nrows - 1;

	while (low < high)
	{
		int			middle = (low + high) / 2;

		if (cumulative_weights[middle] > point)
			high = middle;
		else
			low = middle + 1;
	}
	return low + 1;
}

static void *
run_client(void *arg)
{
	Client	   *client = arg;

	pthread_barrier_wait(&start_barrier);
	while (phase != DRAINING)
	{
		bool		update = erand48(client->random_state) < update_share;
		char		key[16];
		const char *params[] = {key};
		PGresult   *result;
		double		start;

		snprintf(key, sizeof(key), "%d", random_key(client));
		start = now();
		result = checked(client->conn,
						 PQexecPrepared(client->conn, update ? "write" : "read",
										1, params, NULL, NULL, 0));
		if (strcmp(PQcmdTuples(result), "1") != 0)
			errx(1, "key %s matched %s rows", key, PQcmdTuples(result));
		PQclear(result);

		client->updates += update;
		if (phase == MEASURING)
		{
			double		bucket = log(fmax((now() - start) * 1e6, 1)) / log(BUCKET_RATIO);

			client->histogram[(int) fmin(bucket, NUM_BUCKETS - 1)]++;
			client->measured++;
		}
	}
	return NULL;
}

/*
 * Fill a backend's caches and let it settle on generic plans.  With many
 * clients on a hot row, each would get too few turns for that in the warm-up.
 */
static void
prime_backend(PGconn *conn)
{
	const char *params[] = {"1"};

	execute(conn, "BEGIN");
	for (int i = 0; i < PRIMING_RUNS; i++)
	{
		PQclear(checked(conn, PQexecPrepared(conn, "read", 1, params, NULL, NULL, 0)));
		PQclear(checked(conn, PQexecPrepared(conn, "write", 1, params, NULL, NULL, 0)));
	}
	execute(conn, "ROLLBACK");
}

static void
start_client(Client *client)
{
	PGconn	   *conn = connect_to_server();

	PQclear(checked(conn, PQprepare(conn, "read", SELECT_SQL, 0, NULL)));
	PQclear(checked(conn, PQprepare(conn, "write",
									upsert ? UPSERT_SQL : UPDATE_SQL, 0, NULL)));
	prime_backend(conn);
	client->conn = conn;
	for (int i = 0; i < 3; i++)
		client->random_state[i] = (unsigned short) lrand48();
	check_pthread(pthread_create(&client->thread, NULL, run_client, client),
				  "create a thread");
}

/* Sum the voluntary context switches of the clients' backends. */
static long
backend_sleeps(const Client *clients)
{
	static const char label[] = "voluntary_ctxt_switches:";
	long		total = 0;

	for (int i = 0; i < nclients; i++)
	{
		int			pid = PQbackendPID(clients[i].conn);
		char		path[64];
		char		line[256];
		FILE	   *file;

		snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, pid);
		file = fopen(path, "r");
		if (file == NULL)
			err(1, "could not open \"%s\"", path);
		while (fgets(line, sizeof(line), file))
		{
			if (strncmp(line, label, strlen(label)) == 0)
				total += strtol(line + strlen(label), NULL, 10);
		}
		fclose(file);
	}
	return total;
}

/* Return the latency, in ms, within which a fraction of transactions ended. */
static double
percentile(const Client *clients, long measured, double fraction)
{
	long		seen = 0;
	int			bucket = 0;

	while ((double) seen < fraction * (double) measured)
	{
		for (int i = 0; i < nclients; i++)
			seen += clients[i].histogram[bucket];
		bucket++;
	}
	return pow(BUCKET_RATIO, bucket) / 1000;
}

int
main(int argc, char **argv)
{
	PGconn	   *conn;
	Client	   *clients;
	long		sleeps = 0;
	long		updates = 0;
	long		measured = 0;
	double		elapsed;

	parse_options(argc, argv);
	weigh_keys();
	conn = connect_to_server();
	create_table(conn);

	clients = allocate(nclients, sizeof(Client));
	check_pthread(pthread_barrier_init(&start_barrier, NULL, nclients + 1),
				  "create a barrier");
	for (int i = 0; i < nclients; i++)
		start_client(&clients[i]);
	pthread_barrier_wait(&start_barrier);
	pause_for(warmup);

	/* Sleeps are counted over a slightly longer time, so never too few. */
	if (count_sleeps)
		sleeps -= backend_sleeps(clients);
	elapsed = -now();
	phase = MEASURING;
	pause_for(seconds);
	phase = DRAINING;
	elapsed += now();
	if (count_sleeps)
		sleeps += backend_sleeps(clients);

	for (int i = 0; i < nclients; i++)
		check_pthread(pthread_join(clients[i].thread, NULL), "join a thread");
	for (int i = 0; i < nclients; i++)
	{
		PQfinish(clients[i].conn);
		updates += clients[i].updates;
		measured += clients[i].measured;
	}
	check_sum(conn, updates);
	execute(conn, "DROP TABLE pgrw");
	PQfinish(conn);

	if (measured == 0)
		errx(1, "no transaction ended during the measurement");
	printf("updates %ld\n", updates);
	printf("tps %.1f\n", (double) measured / elapsed);
	printf("p50_ms %.3f\n", percentile(clients, measured, 0.5));
	printf("p99_ms %.3f\n", percentile(clients, measured, 0.99));
	if (count_sleeps)
		printf("sleeps %.2f\n", (double) sleeps / (double) measured);
	free(clients);
	return 0;
}
