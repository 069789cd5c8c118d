/*
 * The commands, and the steps that several of them share. Unless it takes a struct
 * deltac_error to fill in, a function here prints its own errors.
 */
#ifndef CMD_COMMANDS_H
#define CMD_COMMANDS_H

#include "describe.h"
#include "options.h"
#include "skipped.h"

extern const struct command command_audit, command_build, command_stack, command_dump, command_gc,
	command_id, command_info, command_list, command_load, command_lookup, command_profile,
	command_sidecar, command_symbolize, command_unload, command_validate, command_watch,
	command_wrap;

static inline enum exit_status status_of(bool ok)
{
	return ok ? EXIT_DONE : EXIT_FAILED;
}

bool open_store(const struct options *options, struct store *store);

/* A file to work on. One that was found in a folder, not named, is skipped if it is no program. */
struct operand {
	char *path;
	bool was_named;
};

typedef VEC(struct operand) operand_vec;

/* Lists the arguments, with each folder replaced by its files. False if any could not be read. */
bool expand_folders(const struct options *options, operand_vec *operands);
void operands_free(operand_vec *operands);

/* Opens the path for target_open. The caller frees the blob. */
bool read_target(struct store *store, const struct target_options *options, const char *path,
		 struct blob *blob, struct deltac_error *err);

/* Reports a file whose blob was written, or was there already. details may be NULL. */
void print_built(const struct options *options, const char *path, bool was_written,
		 const char *blob_path, const struct blob_info *info,
		 const struct coverage *details);
/* The item that print_built prints with --json. */
json_t *json_built(const char *path, bool was_written, const char *blob_path,
		   const struct blob_info *info, const struct coverage *details);

/*
 * Makes SIGINT, SIGTERM and SIGHUP interrupt system calls and set was_interrupted, not kill.
 * One that is ignored stays so, except SIGINT from kill: a script's background jobs all
 * ignore it so as to outlive Ctrl-C, yet `kill -INT $!` is meant for them.
 */
void catch_interruptions(void);
bool was_interrupted(void);

/* Warns if a command that we ran has failed; status is as from waitpid. */
void warn_of_status(const char *command, int status);

/*
 * Handles an input that could not be used; a NULL err means that memory ran out. Returns true
 * if it was found in a folder and may be skipped. Otherwise reports the failure.
 */
bool report_unusable(const struct options *options, const struct operand *operand,
		     const struct deltac_error *err, struct skipped *skipped);

extern const struct deltac_error no_memory;
/* Prints "out of memory" as an error, and returns false. */
bool print_no_memory(void);

/* Reports a failed input on standard error and, with --json, as an item. Returns false. */
bool report_failure(const struct options *options, const char *path,
		    const struct deltac_error *err);

#endif
