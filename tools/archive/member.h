/*
 * One ELF file of an archive, on its way to the store. A compression's checksum comes after the
 * last member, and a damaged copy of a file can have the ID of the sound one, whose place it would
 * take. So a blob waits in the spool until its member is both compiled and known to be intact.
 */
#ifndef ARCHIVE_MEMBER_H
#define ARCHIVE_MEMBER_H

#include "archive/debug_index.h"
#include "archive/walk.h"
#include "store/build.h"

/* What all the members of a run share. */
struct compile_context {
	struct store *store;
	struct compile_options options;
	bool force;
	struct spool spool;
	struct debug_index debug;

	pthread_mutex_t lock;	       /* guards these two, and the members' states */
	struct intern keys;	       /* of the blobs in the spool */
	VEC(struct member *) compiled; /* by the number of a key */
};

/* It must not move afterwards. The store is borrowed. */
void compile_context_init(struct compile_context *ctx, struct store *store,
			  const struct compile_options *options, bool force);
void compile_context_free(struct compile_context *ctx);

enum outcome {
	MEMBER_PENDING,
	MEMBER_BUILT,
	MEMBER_DEBUG_FILE,
	MEMBER_UNUSABLE, /* err says why; as in a folder, some causes are no failure */
	MEMBER_FAULTY,	 /* it could not be read, as err says */
	MEMBER_HARMLESS, /* the same, but that is no failure */
};

enum integrity {
	INTEGRITY_UNKNOWN,
	INTEGRITY_INTACT,
	INTEGRITY_DOUBTED, /* its archive is damaged, so nothing of it is stored or reported */
};

struct member {
	const char *archive; /* borrowed */
	char *name;	     /* ARCHIVE!/NESTED!/PATH, for messages */
	string_vec paths;    /* as in struct place */
	size_t ordinal;
	const struct member *linked; /* a hard link has no results but this member's */

	enum outcome outcome;
	struct built built;
	struct deltac_error *err; /* NULL if memory ran out */

	int fd;	       /* its bytes, until it is compiled */
	bool is_piped; /* its archive cannot be read again */
	enum integrity integrity;
	bool is_compiled;
	struct extent blob, copy; /* in the spool; of size 0 if absent */
	struct debug_keys wanted; /* without keys if a debug file would add nothing */
	struct debug_offer *offer;
};

struct member *member_new(const char *archive, const struct place *place);
void member_free(struct member *member);
void member_fail(struct member *member, enum outcome outcome, const struct deltac_error *err);

/* These may come in either order and on different threads. The later one saves the blob. */
void member_compile(struct compile_context *ctx, struct member *member);
void member_set_integrity(struct compile_context *ctx, struct member *member, bool is_intact);

/*
 * True if its debug file came too late for its blob. It may then be compiled again, with a new
 * `fd`. No thread may be at work on it.
 */
bool member_missed_debug_file(struct compile_context *ctx, const struct member *member);

#endif
