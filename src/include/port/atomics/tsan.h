/*-------------------------------------------------------------------------
 *
 * tsan.h
 *	  Atomic reads and writes as ThreadSanitizer must see them.
 *
 * The other headers make them volatile accesses, which the sanitizer reports
 * as races.  Relaxed atomics promise the same, and order nothing else, so they
 * hide no race on another variable.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/port/atomics/tsan.h
 *
 *-------------------------------------------------------------------------
 */

/* Only atomics.h includes this file, so it needs no guard. */

#define PG_HAVE_ATOMIC_READ_U32
#define pg_atomic_read_u32_impl(ptr) \
	__atomic_load_n(&(ptr)->value, __ATOMIC_RELAXED)

#define PG_HAVE_ATOMIC_WRITE_U32
#define pg_atomic_write_u32_impl(ptr, val) \
	__atomic_store_n(&(ptr)->value, val, __ATOMIC_RELAXED)

#define PG_HAVE_ATOMIC_READ_U64
#define pg_atomic_read_u64_impl(ptr) \
	__atomic_load_n(&(ptr)->value, __ATOMIC_RELAXED)

#define PG_HAVE_ATOMIC_WRITE_U64
#define pg_atomic_write_u64_impl(ptr, val) \
	__atomic_store_n(&(ptr)->value, val, __ATOMIC_RELAXED)

#define pg_atomic_unlocked_test_flag_impl(ptr) \
	(__atomic_load_n(&(ptr)->value, __ATOMIC_RELAXED) == 0)

/* The processor sees a release here, and the sanitizer does not. */
#define pg_atomic_clear_flag_impl(ptr) \
	do { \
		pg_memory_barrier_impl(); \
		__atomic_store_n(&(ptr)->value, 0, __ATOMIC_RELAXED); \
	} while (0)
