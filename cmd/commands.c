/* The steps that several commands share: opening targets, listing operands, reporting results. */
#include "commands.h"

#include <signal.h>
#include <sys/wait.h>

bool open_store(const struct options *options, struct store *store)
{
	struct deltac_error err;

	return store_open(store, options->store, print_warning, &err) || print_error(NULL, &err);
}

bool read_target(struct store *store, const struct target_options *options, const char *path,
		 struct blob *blob, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;

	return file_open(&file, path, err) && target_open(store, &file, options, blob, err);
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

const struct deltac_error no_memory = { DELTAC_SYSTEM, ENOMEM, "out of memory" };

bool print_no_memory(void)
{
	return print_error(NULL, &no_memory);
}

bool report_unusable(const struct options *options, const struct operand *operand,
		     const struct deltac_error *err, struct skipped *skipped)
{
	if (!err || operand->was_named || !error_means_no_program(err))
		return report_failure(options, operand->path, err ? err : &no_memory);
	if (err->code != DELTAC_WRONG_TYPE)
		skipped_add(skipped, operand->path, err);
	return true;
}

json_t *json_built(const char *path, bool was_written, const char *blob_path,
		   const struct blob_info *info, const struct coverage *details)
{
	return json_merged(json_pack("{s:o, s:s, s:o}", "path", json_name(path), "status",
				     was_written ? "built" : "current", "blob",
				     json_name(blob_path)),
			   json_blob_info(info, details));
}

void print_built(const struct options *options, const char *path, bool was_written,
		 const char *blob_path, const struct blob_info *info,
		 const struct coverage *details)
{
	if (options->json)
		report_item(json_built(path, was_written, blob_path, info, details));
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

static void note_unless_from_keyboard(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (info->si_code != SI_KERNEL)
		note_signal(number);
}

void catch_interruptions(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	const struct sigaction always = { .sa_handler = note_signal };
	const struct sigaction if_sent = { .sa_sigaction = note_unless_from_keyboard,
					   .sa_flags = SA_SIGINFO };

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
		struct sigaction old;

		sigaction(numbers[i], NULL, &old);
		if (old.sa_handler != SIG_IGN)
			sigaction(numbers[i], &always, NULL);
		else if (numbers[i] == SIGINT)
			sigaction(SIGINT, &if_sent, NULL);
	}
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
