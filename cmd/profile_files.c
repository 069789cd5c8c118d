/* Expands the names of -o, and writes a profile in each one's format. */
#include "profile_files.h"

#include "base/clock.h"
#include "base/file.h"
#include "output.h"
#include "report/report.h"

/* The user who ran sudo, and who must be able to read the profile; else -1. */
static uid_t invoking_user(void)
{
	const char *text = getenv("SUDO_UID");
	char *end;
	unsigned long user = text ? strtoul(text, &end, 10) : 0;

	return user && !*end ? user : (uid_t)-1;
}

static bool expand(const struct options *options, const char *name, uint64_t time_ns, char *path,
		   struct deltac_error *err)
{
	const time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
	struct tm local;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	return (options->every_ns
			? localtime_r(&seconds, &local) && strftime(path, PATH_MAX, name, &local)
			: path_format(path, "%s", name)) ||
	       fail(err, DELTAC_TOO_LARGE, "the name is too long");
#pragma GCC diagnostic pop
}

/* Only for a name that has conversions in its folders. */
static bool prepare_folder(const struct options *options, const char *name, const char *path,
			   struct deltac_error *err)
{
	scoped_free char *folder = strndup(path, basename(path) - path);

	return !options->every_ns || !memchr(name, '%', basename(name) - name) || !folder ||
	       make_folders(folder, err);
}

static bool check_writable(const char *path, struct deltac_error *err)
{
	scoped_free char *folder = strndup(path, basename(path) - path);

	return !folder || access(*folder ? folder : ".", W_OK) == 0 ||
	       fail_errno(err, "cannot write");
}

/* Some two of the next periods are enough to show a name that is too coarse. */
static bool is_used_twice(const struct options *options, const char *name, uint64_t time_ns)
{
	char path[PATH_MAX], last[PATH_MAX] = "";

	for (int i = 0;
	     i < 100 && expand(options, name, time_ns, path, &(struct deltac_error){ 0 });
	     i++, time_ns += options->every_ns) {
		if (strcmp(path, last) == 0)
			return true;
		memcpy(last, path, sizeof(last));
	}
	return false;
}

enum exit_status files_check(const struct options *options)
{
	const uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct deltac_error err;
	char path[PATH_MAX];

	if (options->every_ns && !options->outputs.len)
		return usage_error("--every needs -o, with a name such as cpu-%%s.pb.gz");
	for (size_t i = 0; i < options->labels.len; i += 2)
		if (report_has_label(options->labels.at[i]))
			return usage_error("the label '%s' is one of deltac's own",
					   options->labels.at[i]);
	vec_each (name, &options->outputs)
		if (!report_format_for(*name))
			return usage_error("the name after -o must end in .svg, .folded or .pb.gz");
	vec_each (name, &options->outputs) {
		if (!expand(options, *name, now_ns, path, &err) ||
		    !prepare_folder(options, *name, path, &err) || !check_writable(path, &err)) {
			print_error(*name, &err);
			return EXIT_FAILED;
		}
		if (options->every_ns && is_used_twice(options, *name, now_ns))
			print_warning(
				*name,
				"a period's file will replace the one before it, since they get the same name; %s or %H%M%S gives each second its own");
	}
	return EXIT_DONE;
}

/* A profile shows the paths and functions of programs that other users may not see. */
static bool write_file(const struct options *options, const char *name, const char *path,
		       const struct profile *profile, struct deltac_error *err)
{
	scoped_free char *bytes = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&bytes, &size);
	bool ok;

	if (!out)
		return fail_memory(err);
	ok = report_format_for(name)->write(profile, out, err);
	if ((fclose(out) != 0 && !fail_memory(err)) || !ok)
		return false;
	return options->has_account
		       ? file_write_for_user(path, options->account.user, options->account.group,
					     bytes, size, err)
		       : file_write_private_output(path, invoking_user(), bytes, size, err);
}

void files_write(const struct options *options, struct profile *profile, string_vec *written,
		 failure_sink *on_failure, void *context)
{
	if (options->no_native)
		report_drop_native(profile);
	vec_each (name, &options->outputs) {
		char **first = options->outputs.at;
		struct deltac_error err;
		char path[PATH_MAX];

		/* A name that was given twice is written once. */
		while (strcmp(*first, *name) != 0)
			first++;
		if (first == name && !(expand(options, *name, profile->start_ns, path, &err) &&
				       prepare_folder(options, *name, path, &err) &&
				       write_file(options, *name, path, profile, &err) &&
				       (strings_add(written, path) || fail_memory(&err))))
			on_failure(context, &err);
	}
}
