/* What the implementations of deltac.h's functions share. Nothing here is exported. */
#ifndef API_API_H
#define API_API_H

#include "deltas/blob.h"

struct deltac_blob {
	struct blob blob;
	char *origin; /* the absolute path that it came from */
};

/* Points err at a scratch error if the caller passed none. */
#define ENSURE_ERROR(err)                   \
	struct deltac_error unwanted_error; \
	(err) = (err) ? (err) : &unwanted_error

/* Copies a caller's options, from an older or a newer header, over zeroed ones of ours. */
bool options_import(void *ours, size_t our_size, const void *theirs, struct deltac_error *err);

static inline int result_of(bool ok)
{
	return ok ? 0 : -1;
}

#endif
