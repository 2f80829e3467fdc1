/*-------------------------------------------------------------------------
 *
 * icu_name.h
 *	  Limiting the names of locales that ICU sees.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/include/utils/icu_name.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ICU_NAME_H
#define ICU_NAME_H

#if defined(USE_ICU) && defined(USE_THREADED_SERVER)

#include <unicode/utypes.h>

#define USE_ICU_HELPER 1

/* The only argument of a postgres that is to be a helper */
#define ICU_HELPER_OPTION "--icu-helper"

typedef enum IcuService
{
	ICU_COLLATION,
	ICU_WORD_BREAKS,
} IcuService;

pg_noreturn extern void IcuHelperMain(void);
extern const char *ResolveIcuName(IcuService service, const char *name, UErrorCode *status);

#endif

#endif							/* ICU_NAME_H */
