/*-------------------------------------------------------------------------
 *
 * dsm_threads.h
 *	  One mapping of each dynamic shared memory segment for all threads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/storage/dsm_threads.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef DSM_THREADS_H
#define DSM_THREADS_H

#include "storage/dsm_impl.h"

typedef bool (*dsm_impl_function) (dsm_op op, dsm_handle handle, Size request_size,
								   void **impl_private, void **mapped_address,
								   Size *mapped_size, int elevel);

extern bool dsm_threads_op(dsm_impl_function impl,
						   dsm_op op, dsm_handle handle, Size request_size,
						   void **impl_private, void **mapped_address,
						   Size *mapped_size, int elevel);

#endif							/* DSM_THREADS_H */
