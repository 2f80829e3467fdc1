# shellcheck shell=sh
# For the checks, which get the installation's prefix as $1 and its programs on
# PATH.  Leaves them in a scratch directory, $work, that the server's user owns.

: "${root:?}"
. "$root/scripts/lib/common.sh"

prefix=${1:?run this through operators/run}
find_build
find_server_user

work=$(mktemp -d /tmp/operators.XXXXXX)
make_server_dir "$work"
cd "$work" || exit

stop_servers()
{
	find "$work" -name postmaster.pid | while read -r file; do
		as_server_user pg_ctl stop --silent -m immediate -D "${file%/*}"
	done
}

# Stop the tools and then the servers.  Keep the logs of a check that failed.
clean_up()
{
	status=$?
	set +e
	rm -f "$work"/hold_*
	for file in "$work"/*.daemon; do
		[ ! -f "$file" ] || pkill -KILL --session "$(cat "$file")"
	done
	stop_servers
	case $status in
		0 | 77) rm -rf "$work" ;;
		*) note "FAILED; the logs are in $work." ;;
	esac
	exit "$status"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

skip()
{
	echo "  skipped: $*"
	exit 77
}

free_port()
{
	python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# Nothing in the caller's environment may lead to another server.
for name in $(env | sed -nE 's/^((PG|PATRONI)[A-Z_]*|NOTIFY_SOCKET)=.*/\1/p'); do
	[ "$name" = PGCTLTIMEOUT ] || unset "$name"
done
PGPORT=$(free_port)
PGPASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export PGHOST=127.0.0.1 PGPORT PGUSER=postgres PGPASSWORD PGDATABASE=postgres
echo "$PGPASSWORD" >password

# An installation made with DESTDIR is not where its programs expect it.
export LD_LIBRARY_PATH="$prefix/lib" LC_ALL=C.UTF-8

# Make a cluster in data/.
create_cluster()
{
	as_server_user initdb --no-sync -A scram-sha-256 -U postgres --pwfile=password -D data \
		-c listen_addresses=127.0.0.1 -c port="$PGPORT" -c unix_socket_directories="$work" >/dev/null
}

# Start the cluster in the directory $1.
start_server()
{
	as_server_user pg_ctl start --silent -D "$1" -l "$1.log"
}

# Run a command in the background, with its pid in $1.daemon and its output in
# $1.log.
start_daemon()
{
	name=$1
	shift
	# shellcheck disable=SC2016
	as_server_user setsid sh -c 'echo $$ >"$0.daemon"; exec "$@"' "$name" "$@" >>"$name.log" 2>&1 &
	wait_until "$name starts" test -s "$name.daemon"
}

sql()
{
	psql -XqAt -v ON_ERROR_STOP=1 -c "$@"
}

# Does the query $1 return true?  Other arguments are for psql.
holds()
{
	[ "$(sql "$@" 2>/dev/null)" = t ]
}

is_gone()
{
	[ ! -d "/proc/$1" ]
}

# Repeat a command until it succeeds; $1 says what for.
wait_until()
{
	what=$1
	shift
	for _ in $(seq 600); do
		! "$@" >wait.log 2>&1 || return 0
		sleep 0.2
	done
	die "timed out waiting until $what: $(cat wait.log)"
}

# Report on the claim $1, which is true if the command succeeds.
check()
{
	claim=$1
	shift
	"$@" >check.log 2>&1 || die "not so: $claim: $* $(cat check.log)"
	echo "  ok: $claim"
}

# Likewise, if the command succeeds in time.
eventually()
{
	wait_until "$@"
	echo "  ok: $1"
}
