/* From an ELF file to a blob: runs each source of rules and merges their rows. */
#ifndef COMPILE_COMPILE_H
#define COMPILE_COMPILE_H

#include "deltas/blob.h"
#include "elf/debugfile.h"

/* Raise it whenever some file would compile to other rules, so that stores catch up. */
#define COMPILER_REVISION 2

struct compile_options {
	struct debug_search debug;
	bool no_infer;
	unsigned int threads; /* for one file; 0: all cores */
	warning_sink *warn;
	/* An earlier blob of the file. If its debug file is gone, the rows from that are kept. */
	struct blob *earlier;
};

/* An ELF file that is ready to be compiled, or to be matched with a blob. */
struct input {
	struct binary binary;
	struct identity identity;
};

/* The file stays the caller's. A zeroed input may be closed, and one that failed to open. */
bool input_open(struct input *input, const struct file *file, struct deltac_error *err);
void input_close(struct input *input);

/* Fails with DELTAC_MISMATCH, saying how they differ, unless the identity is the input's. */
bool input_check_match(struct input *input, const struct identity *identity,
		       struct deltac_error *err);

/* The header that compile would give, without the counts and the file's own sources. */
struct blob_info compile_forecast(const struct input *input, const struct compile_options *options);

/* Adds the CFI of the input's separate debug file, if one is found that has some. */
bool input_read_debug_frames(const struct input *input, const struct compile_options *options,
			     frame_vec *frames, struct deltac_error *err);

/* The caller frees the blob in any case. */
bool compile(struct input *input, const struct compile_options *options, struct blob *blob,
	     struct deltac_error *err);

#endif
