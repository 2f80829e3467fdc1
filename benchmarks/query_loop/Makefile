# benchmarks/server-side builds this once for each installation, by PGXS.

MODULES = query_loop

PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
