# shellcheck shell=sh
# For the steps that compare our installation, $ours, with $vanilla.  Leaves
# them in a scratch directory, $work, that the server's user owns.

: "${root:?}"
. "$root/scripts/lib/common.sh"

find_build
find_server_user
ours=$build/install
vanilla=$build/reference/install

install_once stage
install_once reference

work=$(mktemp -d /tmp/dropin.XXXXXX)
make_server_dir "$work"
cd "$work" || exit
trap '[ ! -f data/postmaster.pid ] || stop_server immediate; rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

unset PGOPTIONS PGSERVICE
export PGHOST="$work" PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

# Make a new cluster with the installation $1.
create_cluster()
{
	rm -rf data log
	as_server_user "$1/bin/initdb" --no-sync --locale=C -E UTF8 -A trust -U postgres -D data \
		-c listen_addresses= -c unix_socket_directories="$work" -c fsync=off \
		-c log_line_prefix= -c max_prepared_transactions=2 >/dev/null
}

start_server()
{
	as_server_user "$1/bin/pg_ctl" start --silent -D data -l log || die "the server did not start: $(cat log)"
}

# Vanilla's programs must be able to control and query either server.
stop_server()
{
	as_server_user "$vanilla/bin/pg_ctl" stop --silent -D data -m "$1"
}

sql()
{
	"$vanilla/bin/psql" -XqAt -v ON_ERROR_STOP=1 "$@"
}

# Fail unless the function $1 prints the same for both installations.
same_for_both()
{
	"$1" "$vanilla" >vanilla.out
	"$1" "$ours" >ours.out
	[ -s vanilla.out ] || die "$1: nothing to compare"
	diff -u vanilla.out ours.out || die "$1: not as in vanilla"
	echo "$1: $(wc -l <ours.out) lines as in vanilla"
}
