#include "commands.h"

#include <signal.h>
#include <sys/wait.h>

#include "maps/readback.h"

bool open_store(const struct options *options, struct store *store)
{
	struct deltac_error err;

	return store_open(store, options->store, print_warning, &err) || print_error(NULL, &err);
}

bool open_registry(const struct options *options, enum pins_access access,
		   struct registry *registry)
{
	struct deltac_error err;

	return registry_open(registry, &options->pins, access, &err) ||
	       print_error(registry->pins.dir, &err);
}

bool read_target(struct store *store, const struct options *options, const char *path,
		 struct blob *blob, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;

	return file_open(&file, path, err) &&
	       target_open(store, &file, &options->target, blob, err);
}

bool open_target(const struct options *options, const char *path, struct blob *blob)
{
	scoped(store_close) struct store store = { 0 };
	struct deltac_error err;

	return open_store(options, &store) &&
	       (read_target(&store, options, path, blob, &err) || print_error(path, &err));
}

/* Of a blob or an ELF file, without compiling it. */
static bool read_identity(const char *path, struct identity *identity, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(stored_free) struct stored stored = { 0 };

	if (!file_open(&file, path, err))
		return false;
	if (file_is_blob(&file)) {
		if (!stored_read(&stored, path, false, err))
			return false;
		*identity = stored.info.identity;
		return true;
	}
	if (!target_open_input(&input, &file, err) ||
	    !identity_add_code(&input.binary.image, &input.identity, err))
		return false;
	*identity = input.identity;
	return true;
}

bool find_named(const struct registry *registry, const char *name, struct loaded_file *file,
		struct deltac_error *err)
{
	struct identity identity;
	uint64_t key;

	if (read_identity(name, &identity, err))
		return find_loaded(registry, &identity, file, err);
	if (err->sys_errno != ENOENT)
		return false;
	if (file_key_parse(name, &key))
		return registry_find(registry, key, file) ||
		       fail(err, DELTAC_MISMATCH, "not loaded in %.400s", registry->pins.dir);
	vec_each (loaded, &registry->files) {
		if (strcmp(loaded->path, name) == 0) {
			*file = *loaded;
			return true;
		}
	}
	return false;
}

bool expand_folders(const struct options *options, operand_vec *operands)
{
	size_t failures = 0;

	for (size_t i = 0; i < options->arg_count; i++) {
		scoped(strings_free) string_vec paths = { 0 };
		const char *path = options->args[i];
		struct deltac_error err;
		struct stat status;
		bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
		bool ok = is_folder ? walk_folder(path, &paths, print_warning, &failures, &err)
				    : strings_add(&paths, path) || fail_memory(&err);

		if (!ok || !(vec_reserve(operands, paths.len) || fail_memory(&err))) {
			print_error(path, &err);
			failures++;
			continue;
		}
		vec_each (found, &paths)
			operands->at[operands->len++] = (struct operand){ *found, !is_folder };
		paths.len = 0;
	}
	return !failures;
}

void operands_free(operand_vec *operands)
{
	vec_each (operand, operands)
		free(operand->path);
	vec_free(operands);
}

bool report_failure(const struct options *options, const char *path, const struct deltac_error *err)
{
	if (options->json)
		report_item(json_failure(path, err));
	return print_error(path, err);
}

bool report_unusable(const struct options *options, const struct operand *operand,
		     const struct deltac_error *err)
{
	static const struct deltac_error no_memory = { DELTAC_SYSTEM, ENOMEM, "out of memory" };

	if (!err || operand->was_named || !error_means_no_program(err))
		return report_failure(options, operand->path, err ? err : &no_memory);
	print_skipped(operand->path, err);
	return true;
}

void print_built(const struct options *options, const char *path, bool was_written,
		 const char *blob_path, const struct blob_info *info,
		 const struct coverage *details)
{
	if (options->json)
		report_item(json_merged(json_pack("{s:o, s:s, s:o}", "path", json_name(path),
						  "status", was_written ? "built" : "current",
						  "blob", json_name(blob_path)),
					json_blob_info(info, details)));
	else if (!options->quiet)
		print_line("%s: %s %s (ID " KEY_FORMAT ", %u row%s, %u bytes; %s)", path,
			   was_written ? "wrote" : "up to date in", blob_path,
			   file_key(&info->identity.id), info->rows, plural(info->rows), info->size,
			   coverage_text(info, details).text);
}

static volatile sig_atomic_t signal_caught;

static void note_signal(int number)
{
	signal_caught = number;
}

void catch_interruptions(void)
{
	struct sigaction action = { .sa_handler = note_signal };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
}

bool was_interrupted(void)
{
	return signal_caught;
}

void warn_of_status(const char *command, int status)
{
	if (status)
		warn_about(print_warning, command, "it ended with %s %d",
			   WIFEXITED(status) ? "exit status" : "signal",
			   WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}
