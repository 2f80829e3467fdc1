/*-------------------------------------------------------------------------
 *
 * tally.c
 *	  Count a server's calls to POSIX locks and to the C allocator.
 *
 * benchmarks/steady-state loads this by LD_PRELOAD.  The counters are in the
 * file named by TALLY_FILE, which all of the server's processes map.  Calls
 * that the C library makes to its own locks do not come through here.
 *
 *-------------------------------------------------------------------------
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 34)
#error "dlsym() must not call calloc(), as it does before glibc 2.34"
#endif

/* These are the columns of INTERPOSED in benchmarks/steady-state. */
typedef enum Counter
{
	MUTEX,
	RWLOCK,
	SPIN,
	ALLOCATE,
	FREE,
	NUM_COUNTERS,
} Counter;

static _Atomic uint64_t *counters;

static void __attribute__((constructor))
map_counters(void)
{
	const char *path = getenv("TALLY_FILE");
	size_t		size = NUM_COUNTERS * sizeof(*counters);
	int			fd = path ? open(path, O_RDWR | O_CREAT, 0644) : -1;
	void	   *mapping;

	if (fd < 0 || ftruncate(fd, size) != 0)
		err(1, "could not open TALLY_FILE");
	mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapping == MAP_FAILED)
		err(1, "could not map TALLY_FILE");
	close(fd);
	counters = mapping;
}

/*
 * Define a function that counts, and calls the one that it hides.  That is
 * looked up on first use, which can come before our constructor has run.
 */
#define INTERPOSE(counter, type, name, parameters, arguments) \
	type \
	name parameters \
	{ \
		static __typeof__(name) *_Atomic hidden; \
		\
		if (hidden == NULL) \
			hidden = dlsym(RTLD_NEXT, #name); \
		if (counters != NULL) \
			counters[counter]++; \
		return hidden arguments; \
	} \
	extern int no_such_variable

INTERPOSE(MUTEX, int, pthread_mutex_lock, (pthread_mutex_t *lock), (lock));
INTERPOSE(MUTEX, int, pthread_mutex_trylock, (pthread_mutex_t *lock), (lock));
INTERPOSE(RWLOCK, int, pthread_rwlock_rdlock, (pthread_rwlock_t *lock), (lock));
INTERPOSE(RWLOCK, int, pthread_rwlock_tryrdlock, (pthread_rwlock_t *lock), (lock));
INTERPOSE(RWLOCK, int, pthread_rwlock_wrlock, (pthread_rwlock_t *lock), (lock));
INTERPOSE(RWLOCK, int, pthread_rwlock_trywrlock, (pthread_rwlock_t *lock), (lock));
INTERPOSE(SPIN, int, pthread_spin_lock, (pthread_spinlock_t *lock), (lock));
INTERPOSE(SPIN, int, pthread_spin_trylock, (pthread_spinlock_t *lock), (lock));
INTERPOSE(ALLOCATE, void *, malloc, (size_t size), (size));
INTERPOSE(ALLOCATE, void *, calloc, (size_t count, size_t size), (count, size));
INTERPOSE(ALLOCATE, void *, realloc, (void *old, size_t size), (old, size));
INTERPOSE(ALLOCATE, void *, aligned_alloc, (size_t align, size_t size), (align, size));
INTERPOSE(ALLOCATE, int, posix_memalign, (void **result, size_t align, size_t size),
		  (result, align, size));
INTERPOSE(FREE, void, free, (void *pointer), (pointer));
