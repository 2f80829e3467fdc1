# GNU make prefers the GNUmakefile that ./configure writes.  Until there is
# one, this file provides the targets that can do without: run, check, and the
# others that are not upstream's.

include GNUmakefile.in
