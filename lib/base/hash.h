/*
 * XXH3, the hash of digests and checksums. Where libxxhash has a header for it, the usual names
 * stand for versions that use the CPU's widest vectors, and are several times as fast.
 */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include "config.h"

#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#endif
