# benchmarks/numeric builds this once for each installation, by PGXS.

MODULE_big = numeric_loop
OBJS = numeric_loop.o
SHLIB_LINK = -lgmp

PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
