/*
 * A file without a name, for what must be remembered during a run and would make memory grow
 * with the input. It lies in $TMPDIR, or else /var/tmp. Any thread may use it.
 */
#ifndef ARCHIVE_SPOOL_H
#define ARCHIVE_SPOOL_H

#include <pthread.h>

#include "base/file.h"

struct spool {
	pthread_mutex_t lock;
	int fd; /* -1 until it is first needed */
	uint64_t size;
};

#define SPOOL_EMPTY ((struct spool){ .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 })

struct extent {
	uint64_t at, size;
};

void spool_close(struct spool *spool);

bool spool_put(struct spool *spool, const byte_vec *bytes, struct extent *extent,
	       struct deltac_error *err);
/* Replaces the contents of `bytes`. */
bool spool_get(const struct spool *spool, struct extent extent, byte_vec *bytes,
	       struct deltac_error *err);

bool spool_put_file(struct spool *spool, const struct file *file, struct extent *extent,
		    struct deltac_error *err);
/* Returns a memfd with the extent's bytes, or -1. */
int spool_get_file(const struct spool *spool, struct extent extent, struct deltac_error *err);

#endif
