/*
 * A target is what a user names: a blob, or an ELF file that stands for its blob. This module
 * turns a target into rules. It is the one place that decides which existing blob belongs to
 * an ELF file, and whether to compile the file instead.
 */
#ifndef STORE_TARGET_H
#define STORE_TARGET_H

#include "deltas/view.h"
#include "store/store.h"

struct target_options {
	struct compile_options compile;
	bool save; /* keep in the store what had to be compiled, if it can be written */
};

/* Fills in the target's decoded blob. The caller frees it, also after a failure. */
bool target_open(struct store *store, const struct file *file, const struct target_options *options,
		 struct blob *blob, struct deltac_error *err);

/*
 * The same for an ELF file of which few addresses are needed: a stored blob is decoded lazily, and
 * so its rows may prove damaged later. With needs_starts, a blob that has none is compiled anew.
 */
bool target_open_view(struct store *store, const struct file *file,
		      const struct target_options *options, bool needs_starts,
		      struct blob_view *view, struct deltac_error *err);

/* Fails, with the error for a file that is neither. */
bool target_refuse(const struct file *file, struct deltac_error *err);

/* Where an ELF file's rules will come from. It borrows the input. */
struct plan {
	struct input *input;
	uint64_t author;     /* of the input; see blobfile/trust.h */
	struct stored found; /* the best blob that matches, if there is one */
	bool store_only;     /* the caller sets it to leave out sidecars and the watcher's blobs */
	bool must_compile;   /* none was found, or compiling would give a better one */
};

/*
 * The three steps of target_open for an ELF file. target_plan reads only the headers of blobs:
 * it neither decodes rows nor compiles. The caller releases the plan with plan_free.
 */
bool target_open_input(struct input *input, const struct file *file, struct deltac_error *err);
void target_plan(struct plan *plan, struct store *store, struct input *input,
		 const struct compile_options *options);
bool target_follow_plan(struct plan *plan, struct store *store,
			const struct target_options *options, struct blob *blob,
			struct deltac_error *err);

/* The header of the blob that following the plan will give. It lacks the counts if must_compile. */
struct blob_info target_expect(const struct plan *plan, const struct compile_options *options);

static inline void plan_free(struct plan *plan)
{
	stored_free(&plan->found);
}

/* True if target_follow_plan would try to save a blob that it compiles for this input. */
bool target_will_save(const struct store *store, const struct input *input,
		      const struct target_options *options);

/* True if the blob is from an older compiler revision, or lacks inference that is wanted. */
bool blob_is_outdated(const struct blob_info *info, const struct compile_options *options);
/* It is up to date, and with no_infer has no repairs, in whose place that wants the CFI. */
bool blob_can_serve(const struct blob_info *info, const struct compile_options *options);

#endif
