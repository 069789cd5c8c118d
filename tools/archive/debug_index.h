/*
 * The debug files that a run has met in archives. Of each it keeps only the .debug_frame, in the
 * spool, since nothing else of a debug file goes into a blob. Any thread may use it.
 */
#ifndef ARCHIVE_DEBUG_INDEX_H
#define ARCHIVE_DEBUG_INDEX_H

#include "archive/spool.h"
#include "base/hash.h"
#include "base/intern.h"
#include "compile/compile.h"

/* The ways in which a binary names its debug file, or a debug file can be named. */
struct debug_keys {
	XXH128_hash_t at[3];
	size_t len;
	uint64_t file_key; /* no file is its own debug file */
};

struct debug_offer {
	struct debug_keys keys;
	struct extent frames;
	uint64_t vaddr;
	struct code_layout layout;
};

struct debug_index {
	struct debug_supplier supplier; /* for compile_options */
	struct spool *spool;
	pthread_mutex_t lock;
	struct intern keys;
	VEC(struct debug_offer) offers; /* by the number of a key */
};

void debug_index_init(struct debug_index *index, struct spool *spool);
void debug_index_free(struct debug_index *index);

/*
 * Spools the file's .debug_frame, and describes it in *offer. That is left without keys if there
 * is none, or after a warning if it is damaged. `path` is the member's in its archive.
 */
bool debug_offer_make(struct debug_index *index, const struct image *image, const char *path,
		      warning_sink *warn, struct debug_offer *offer, struct deltac_error *err);
bool debug_index_add(struct debug_index *index, const struct debug_offer *offer,
		     struct deltac_error *err);

struct debug_keys debug_keys_wanted(const struct input *input);
bool debug_index_has(struct debug_index *index, const struct debug_keys *wanted);

#endif
