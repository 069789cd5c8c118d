/*
 * A file without a name, for what must be remembered during a run and would make memory grow
 * with the input. It lies in $TMPDIR, or else /var/tmp; what finds no room there is kept in
 * memory. Any thread may use it.
 */
#ifndef ARCHIVE_SPOOL_H
#define ARCHIVE_SPOOL_H

#include <pthread.h>

#include "base/file.h"

enum spool_place {
	SPOOL_DISK,
	SPOOL_MEMORY,
	SPOOL_PLACES
};

struct spool {
	pthread_mutex_t lock;
	struct spool_area {
		int fd; /* -1 until it is first needed */
		uint64_t size;
		uint64_t file_limit; /* spool_put_file does not take `size` past this */
	} areas[SPOOL_PLACES];
};

#define SPOOL_EMPTY                                         \
	((struct spool){ .lock = PTHREAD_MUTEX_INITIALIZER, \
			 .areas = { { .fd = -1 }, { .fd = -1 } } })

struct extent {
	uint64_t at, size;
	enum spool_place place;
};

void spool_close(struct spool *spool);

bool spool_put(struct spool *spool, const byte_vec *bytes, struct extent *extent,
	       struct deltac_error *err);
/* Replaces the contents of `bytes`. */
bool spool_get(const struct spool *spool, struct extent extent, byte_vec *bytes,
	       struct deltac_error *err);

/*
 * For a copy that will probably not be needed. It fails rather than take the room that blobs
 * need, here or in a store on the same file system.
 */
bool spool_put_file(struct spool *spool, const struct file *file, struct extent *extent,
		    struct deltac_error *err);
/* Returns a memfd with the extent's bytes, or -1. */
int spool_get_file(const struct spool *spool, struct extent extent, struct deltac_error *err);

#endif
