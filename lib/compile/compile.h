/*
 * Compiles an ELF file to a blob, by running each source of rules and merging their rows. The
 * caller owns the file, the input, the options and the blob.
 */
#ifndef COMPILE_COMPILE_H
#define COMPILE_COMPILE_H

#include "deltas/blob.h"
#include "elf/code_layout.h"
#include "elf/debugfile.h"
#include "repair/contradiction.h"

/* Raise it whenever some file would get other rules. Stores then recompile their older blobs. */
#define COMPILER_REVISION 4

struct input;

/* Debug files that lie at no path, such as those in archives. Any thread may ask. */
struct debug_supplier {
	bool (*has)(struct debug_supplier *supplier, const struct input *input);
	/* Only after `has`: appends the .debug_frame of the input's debug file, and sets its
	 * layout. */
	bool (*read)(struct debug_supplier *supplier, const struct input *input, frame_vec *frames,
		     struct code_layout *layout, struct deltac_error *err);
};

struct compile_options {
	struct debug_supplier *supplier; /* asked before `debug` is searched; may be NULL */
	struct debug_search debug;	 /* where to look for a separate debug file */
	bool no_infer;			 /* neither infer nor repair */
	bool is_thorough;		 /* check the CFI of every function */
	unsigned int threads;		 /* for one file; 0: all cores */
	warning_sink *warn;
	/*
	 * An earlier blob of the same file, or NULL. If it has rows from a debug file that
	 * cannot be found any more, they are moved from it to the new blob.
	 */
	struct blob *earlier;
	/*
	 * `earlier` is what this revision gives with no_infer. All its rows are moved, and the
	 * file's unwind tables are not interpreted again.
	 */
	bool resumes;
};

/* An ELF file that is ready to be compiled, or to be matched with a blob. */
struct input {
	struct binary binary;
	struct identity identity;
};

/* The file must outlive the input. input_close also accepts a zeroed or failed input. */
bool input_open(struct input *input, const struct file *file, struct deltac_error *err);
void input_close(struct input *input);

/* Computes each digest of the code that `like` has, unless the input has it already. */
bool input_add_digests(struct input *input, const struct identity *like, struct deltac_error *err);
#define EXCERPT_DIGEST (&(const struct identity){ .excerpt_digest = 1 })
#define ALL_DIGESTS (&(const struct identity){ .code_digest = 1, .excerpt_digest = 1 })

/*
 * Checks that a blob with this identity belongs to the input, and fails with DELTAC_MISMATCH if
 * not. It reads as much of the input's code as the blob's digests need.
 */
bool input_check_match(struct input *input, const struct identity *identity,
		       struct deltac_error *err);

/* The bits that a blob must have among its sources to be all that the options ask for. */
unsigned int compile_wanted_sources(const struct compile_options *options);

/*
 * Predicts the header that compile would give, without compiling. The counts are left 0, and
 * `sources` has only the debug file and the wanted ones.
 */
struct blob_info compile_forecast(const struct input *input, const struct compile_options *options);

/*
 * Appends the .debug_frame of the input's separate debug file to `frames`. A debug file that is
 * missing or damaged is not a failure.
 */
bool input_read_debug_frames(const struct input *input, const struct compile_options *options,
			     frame_vec *frames, struct deltac_error *err);

/* The caller frees the blob even after a failure. */
bool compile(struct input *input, const struct compile_options *options, struct blob *blob,
	     struct deltac_error *err);
/* Makes only the rules of the file's tables, checked thoroughly, and lists what the check finds. */
bool compile_check(struct input *input, const struct compile_options *options, struct blob *blob,
		   contradiction_vec *contradictions, struct deltac_error *err);

#endif
