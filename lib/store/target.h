/*
 * From what a user names, a blob or an ELF file, to its rules. This is the one
 * place that decides which blob is a file's own, and whether compiling does better.
 */
#ifndef STORE_TARGET_H
#define STORE_TARGET_H

#include "store/store.h"

struct target_options {
	struct compile_options compile;
	bool save; /* keep in the store what had to be compiled, if it can be written */
};

/* The caller frees the blob in any case. */
bool target_open(struct store *store, const struct file *file, const struct target_options *options,
		 struct blob *blob, struct deltac_error *err);

/* Where an ELF file's rules will come from. It borrows the input. */
struct plan {
	struct input *input;
	struct stored found;   /* the best blob that matches, if there is one */
	bool must_compile;     /* there is none, or it is weaker than what would be compiled */
	struct blob_info info; /* of the rules to come; without counts if they must be compiled */
};

/* The steps of target_open for a file that is no blob. Planning decodes and compiles nothing. */
bool target_open_input(struct input *input, const struct file *file, struct deltac_error *err);
void target_plan(struct plan *plan, struct store *store, struct input *input,
		 const struct compile_options *options);
bool target_follow_plan(struct plan *plan, struct store *store,
			const struct target_options *options, struct blob *blob,
			struct deltac_error *err);

static inline void plan_free(struct plan *plan)
{
	stored_free(&plan->found);
}

/* Would a blob that is compiled for this input be saved? */
bool target_will_save(const struct store *store, const struct input *input,
		      const struct target_options *options);

/* Does its header alone show that this compiler, with these options, would do better? */
bool blob_is_outdated(const struct blob_info *info, const struct compile_options *options);

#endif
