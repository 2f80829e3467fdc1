# shellcheck shell=sh disable=SC2034
# Shared by the shell scripts, which set $root to the project's directory.

set -eu
unset CDPATH
: "${root:?}"

# The account that runs servers must be able to read what root builds.
umask 022

version_suffix=' (threads 1.0)'

# configure's flags for what "scripts/packages libs" installs.  The first Python
# on PATH may be one that the server's user cannot read.
optional_libraries='--enable-nls --with-gssapi --with-ldap --with-pam --with-liburing'
optional_libraries="$optional_libraries --with-libcurl --with-libnuma --with-systemd"
optional_libraries="$optional_libraries --with-libxml --with-libxslt --with-uuid=e2fs"
optional_libraries="$optional_libraries --with-perl --with-tcl --with-python PYTHON=/usr/bin/python3"

# Upstream's suites for the procedural languages
language_suites='src/pl/plperl src/pl/plpython src/pl/tcl contrib/bool_plperl contrib/hstore_plperl'
language_suites="$language_suites contrib/jsonb_plperl contrib/hstore_plpython contrib/jsonb_plpython"
language_suites="$language_suites contrib/ltree_plpython"

# Holds the home of the account that runs servers, and builds that it could not otherwise reach.
system_dir=/var/lib/postgresql-threads

die()
{
	printf 'error: %s\n' "$*" >&2
	exit 1
}

note()
{
	printf '%s\n' "$*" >&2
}

have()
{
	command -v "$1" >/dev/null 2>&1
}

need()
{
	for tool; do
		have "$tool" || die "\"$tool\" is not installed; install it and try again"
	done
}

is_root()
{
	[ "$(id -u)" -eq 0 ]
}

# Print $1 as one word of shell input.
quote()
{
	printf "'%s'" "$(printf '%s\n' "$1" | sed "s/'/'\\\\''/g")"
}

# Print the value of $1 in upstream.conf.
pinned()
{
	sed -n "s/^$1=//p" "$root/upstream.conf"
}

# Print the address of this machine's Debian mirror, if it has one.  Before the
# first "apt-get update", apt knows no origins.
# shellcheck disable=SC2016
debian_mirror()
{
	{
		apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' || true
		apt-get indextargets --format '$(REPO_URI)' --no-release-info 'Component: main' || true
	} 2>/dev/null | head -n 1
}

# Can every user reach the directory $1?
reachable_by_all()
{
	[ -n "$(find "$1" -prune -perm -o=x)" ] &&
		{ [ "$1" = / ] || reachable_by_all "$(dirname "$1")"; }
}

# Create build/ if need be, and set $build to its physical path.
#
# Root must run servers as another user, who may be unable to enter the
# project's directory.  build/ is then a link to a place that the user can.
find_build()
{
	if [ ! -d "$root/build" ]; then
		if is_root && ! reachable_by_all "$root"; then
			mkdir -p "$system_dir"
			build=$(mktemp -d "$system_dir/build.XXXXXX")
			chmod 755 "$build"
			ln -sfn "$build" "$root/build"
			note "Other users cannot enter $root, so build/ is a link to $build."
		else
			mkdir "$root/build"
		fi
	fi
	build=$(cd "$root/build" && pwd -P)
	case $build in
		*[[:space:]\'\"\\\$\`#%:\;\&\|\(\)\<\>*?,]*)
			die "PostgreSQL's makefiles cannot work in \"$build\"; move the project to a path without spaces or punctuation, or make build/ a link to one" ;;
	esac
}

# Is this root, working in another user's build, as in "sudo make install"?
in_foreign_build()
{
	is_root && [ -z "$(find "$build" -prune -user 0)" ]
}

# Set $server_user to the account that runs servers: the caller, or for root
# the owner of build/, or else a system account that is created on first use.
find_server_user()
{
	if ! is_root; then
		server_user=$(id -u)
	elif in_foreign_build; then
		server_user=$(stat -c %u "$build")
	else
		server_user=pgthreads
		if ! id "$server_user" >/dev/null 2>&1; then
			note "PostgreSQL does not run as root; creating the system account \"$server_user\"."
			mkdir -p "$system_dir"
			PATH=$PATH:/usr/sbin useradd --system --user-group --create-home \
				--home-dir "$system_dir/home" --shell /bin/sh "$server_user"
		fi
	fi
	as_server_user test -x "$build" ||
		die "user \"$server_user\", who runs the server, cannot enter $build; allow that, or run \"make save\", remove build/ and try again"
}

# Run a command as $server_user.
as_server_user()
{
	if is_root; then
		setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --init-groups \
			env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME -u XDG_RUNTIME_DIR -u CCACHE_DIR -u TMPDIR \
			HOME="$(getent passwd "$server_user" | cut -d: -f6)" \
			USER="$(id -un "$server_user")" LOGNAME="$(id -un "$server_user")" "$@"
	else
		"$@"
	fi
}

# Create the directory $1, owned by $server_user.
make_server_dir()
{
	mkdir -p "$1"
	if is_root; then
		chown "$server_user:$(id -g "$server_user")" "$1"
	fi
}

# Print the files that the series, or work not yet committed, adds to the tree.
our_files()
{
	"$root/scripts/tree" new-files
}

# Print the suites of "make check".
usual_suites()
{
	{
		printf '%s\n' src/test/regress src/test/isolation src/pl/plpgsql
		our_files | sed -nE 's,^((contrib|src/test|src/test/modules|src/tools)/[^/]+)/Makefile$,\1,p'
	} | paste -s -d ' '
}

# Have the checks that follow use one build with all the optional libraries, and
# "scripts/build reference" as vanilla, and skip no test unnoticed.  The suites
# named here listen on 127.0.0.1, and so run only on request.  $1 is a
# directory that lasts as long as the run.
share_test_builds()
{
	export RUN_DIRECTORY="$1"
	export TEST_BUILD=libs VANILLA_PREFIX="$build/reference/install" STRICT=1
	export PG_TEST_EXTRA='kerberos ldap ssl'
}

# Build and install "stage" or "reference", unless this run already has.
install_once()
{
	[ -e "$RUN_DIRECTORY/$1" ] || { "$root/scripts/build" "$1" install-world-bin && touch "$RUN_DIRECTORY/$1"; }
}

# Put ccache in the compilers' place on PATH.  Naming it in CC would oblige
# whoever builds an extension against the installation to have it too.
use_ccache()
{
	have ccache || return 0
	for compiler in cc gcc g++ clang clang++ musl-gcc aarch64-linux-gnu-gcc; do
		if have "$compiler" && [ ! -e "$build/ccache/$compiler" ]; then
			mkdir -p "$build/ccache"
			ln -sf "$(command -v ccache)" "$build/ccache/$compiler"
		fi
	done
	PATH=$build/ccache:$PATH

	# Let builds that differ only in their directory share their objects.
	export CCACHE_BASEDIR="$build" CCACHE_NOHASHDIR=1
}

# Replace the directory $1 with the contents of the tarball from "make dist".
unpack_dist()
{
	rm -rf "$1"
	mkdir -p "$1"
	tar -xf "$build"/dist/*.tar.bz2 --no-same-owner --strip-components=1 -C "$1"
}
