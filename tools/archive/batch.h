/*
 * The work of `deltac build` for archives. A debug file may come after its binary, in any archive
 * of the run, so the results are final only when all have been read.
 */
#ifndef ARCHIVE_BATCH_H
#define ARCHIVE_BATCH_H

#include "archive/member.h"

#define STANDARD_INPUT "-"

/* One input. */
struct batch_input {
	const char *path; /* borrowed */
	struct stat stat;
	bool was_read;
	bool ok;
	struct deltac_error err;
	VEC(struct member *) members; /* in the order of the archive */
	size_t other_files;
};

struct batch {
	struct compile_context ctx;
	unsigned int threads;
	/* Called after each input, on any thread. May be NULL. */
	void (*progress)(size_t done, size_t count);
	VEC(struct batch_input *) inputs;
	size_t done;
};

void batch_init(struct batch *batch, struct store *store, const struct compile_options *options,
		bool force);
void batch_free(struct batch *batch);

/* True for "-" and for the pipes that a shell names, as in <(docker save app). */
bool path_is_of_stream(const char *path);

/* The batch owns the result. NULL if memory runs out. */
struct batch_input *batch_add(struct batch *batch, const char *path);
/* Reads the inputs that were added since the last call. False if memory runs out. */
bool batch_read(struct batch *batch);
/* Compiles again the members whose debug files came after them. */
bool batch_catch_up(struct batch *batch);

#endif
