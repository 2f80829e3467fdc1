/*-------------------------------------------------------------------------
 *
 * crowd.c
 *	  Open many connections, look up one account on each, and hold them.
 *
 * Usage: crowd SOCKET CONNECTIONS AT_ONCE ACCOUNTS
 *
 * Up to AT_ONCE connections are on their way at a time.  When all have their
 * answer, we print one line with each one's milliseconds to its first row, and
 * then keep them open until the end of standard input.
 *
 * So that the server is what gets measured, this is one thread that speaks
 * just enough of the protocol for trust authentication.  Like libpq, it sends
 * no query until the server is ready.  benchmarks/connections builds and runs
 * it.
 *
 *-------------------------------------------------------------------------
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define HEADER_SIZE		5		/* a message's type and length */
#define MAX_EVENTS		256
#define PATIENCE_MSEC	120000

typedef struct Connection
{
	int			socket;
	bool		asked;			/* has the query been sent? */
	double		began;
	double		first_row;		/* zero until it comes */
	size_t		buffered;
	char		buffer[1024];
} Connection;

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int	epoll_fd;
static int	naccounts;

static double
now_msec(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Send a message.  The startup packet has no type, which is given as zero. */
static void
send_message(Connection *conn, char type, const char *body, size_t size)
{
	char		message[128] = {type};
	uint32_t	length = htonl(sizeof(length) + size);
	char	   *start = type ? message : message + 1;
	ssize_t		total = message + HEADER_SIZE + size - start;

	memcpy(message + 1, &length, sizeof(length));
	memcpy(message + HEADER_SIZE, body, size);
	if (send(conn->socket, start, total, MSG_NOSIGNAL) != total)
		err(1, "could not send");
}

/* This waits only if the server's listen queue is full. */
static void
begin(Connection *conn, double began)
{
	static const char startup[] = "\0\3\0\0user\0postgres\0database\0postgres\0";
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = conn};

	conn->began = began;
	conn->socket = socket(AF_UNIX, SOCK_STREAM, 0);
	if (conn->socket < 0 ||
		connect(conn->socket, (struct sockaddr *) &address, sizeof(address)) != 0 ||
		epoll_ctl(epoll_fd, EPOLL_CTL_ADD, conn->socket, &event) != 0)
		err(1, "could not connect");
	send_message(conn, 0, startup, sizeof(startup));
}

static void
ask(Connection *conn)
{
	char		query[96];

	snprintf(query, sizeof(query),
			 "SELECT abalance FROM pgbench_accounts WHERE aid = %ld",
			 1 + random() % naccounts);
	send_message(conn, 'Q', query, strlen(query) + 1);
	conn->asked = true;
}

/* Exit with the text of an ErrorResponse, or as much of it as has come. */
static void
report_error(Connection *conn, size_t offset)
{
	for (size_t i = offset; i < conn->buffered; i++)
		if (conn->buffer[i] == '\0')
			conn->buffer[i] = ' ';
	errx(1, "the server said: %.*s", (int) (conn->buffered - offset),
		 conn->buffer + offset);
}

/* Act on what the server has sent.  Returns true when the lookup is over. */
static bool
receive(Connection *conn)
{
	ssize_t		count = read(conn->socket, conn->buffer + conn->buffered,
							 sizeof(conn->buffer) - conn->buffered);
	size_t		used = 0;

	if (count < 0)
		err(1, "could not receive");
	if (count == 0)
		errx(1, "the server closed a connection");
	conn->buffered += count;

	while (conn->buffered - used >= HEADER_SIZE)
	{
		char		type = conn->buffer[used];
		uint32_t	length;

		if (type == 'E')
			report_error(conn, used + 1);
		memcpy(&length, conn->buffer + used + 1, sizeof(length));
		length = ntohl(length);
		if (length >= sizeof(conn->buffer))
			errx(1, "a message of type %c is too long", type);
		if (conn->buffered - used <= length)
			break;
		used += 1 + length;

		if (type == 'D')
			conn->first_row = now_msec();
		else if (type == 'Z' && !conn->asked)
			ask(conn);
		else if (type == 'Z' && conn->first_row == 0)
			errx(1, "a lookup found no row");
		else if (type == 'Z')
			return true;
	}
	conn->buffered -= used;
	memmove(conn->buffer, conn->buffer + used, conn->buffered);
	return false;
}

int
main(int argc, char **argv)
{
	Connection *conns;
	struct rlimit limit;
	int			nconns;
	int			at_once;
	int			begun = 0;
	int			finished = 0;

	if (argc != 5 || strlen(argv[1]) >= sizeof(address.sun_path) ||
		(nconns = atoi(argv[2])) <= 0 ||
		(at_once = atoi(argv[3])) <= 0 ||
		(naccounts = atoi(argv[4])) <= 0)
		errx(2, "usage: crowd SOCKET CONNECTIONS AT_ONCE ACCOUNTS");
	strcpy(address.sun_path, argv[1]);
	srandom(nconns);

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	conns = calloc(nconns, sizeof(Connection));
	epoll_fd = epoll_create1(0);
	if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || conns == NULL || epoll_fd < 0)
		err(1, "could not set up");

	while (finished < nconns)
	{
		struct epoll_event events[MAX_EVENTS];
		int			nevents;

		/* Connections that are due together are timed from the same instant. */
		double		now = now_msec();

		while (begun < nconns && begun - finished < at_once)
			begin(&conns[begun++], now);

		nevents = epoll_wait(epoll_fd, events, MAX_EVENTS, PATIENCE_MSEC);
		if (nevents == 0)
			errx(1, "the server does not answer");
		for (int i = 0; i < nevents; i++)
			finished += receive(events[i].data.ptr);
	}

	for (int i = 0; i < nconns; i++)
		printf("%.3f ", conns[i].first_row - conns[i].began);
	putchar('\n');
	fflush(stdout);

	while (getchar() != EOF)
		continue;
	for (int i = 0; i < nconns; i++)
		send_message(&conns[i], 'X', "", 0);
	return 0;
}
