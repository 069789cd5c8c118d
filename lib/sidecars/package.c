/*
 * Writes a package's sidecars. The files of the staging tree are compiled in parallel, and
 * their blobs are written in the order of the paths, so that the result is reproducible.
 * Sidecars left from an earlier run that match no file are removed at the end.
 */
#include "sidecars/package.h"

#include <libgen.h>

#include "base/parallel.h"

/* The most files whose encoded blobs may wait in memory to be written. */
#define WINDOW 256

/* One regular file of the package. */
struct member {
	bool ok;
	bool is_skipped; /* excluded, or a hard link to an earlier member */
	struct blob_info info;
	byte_vec bytes;
	struct deltac_error *err; /* why it failed; NULL if it is simply not an ELF file */
};

struct run {
	const struct package *package;
	struct compile_options compile;
	char dir[PATH_MAX]; /* ROOT/usr/lib/deltac/NAME */
	size_t root_length;
	string_vec paths;
	struct member *members;
	struct intern keys; /* of the sidecars written so far */
	u32_vec owners;	    /* for each key, the member that it was written for */
	bool failed;
	struct deltac_error *err;
};

static void run_free(struct run *run)
{
	strings_free(&run->paths);
	free(run->members);
	intern_free(&run->keys);
	vec_free(&run->owners);
}

bool package_name_is_valid(const char *name)
{
	return *name && *name != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

static bool compile_member(const struct run *run, const char *path, struct member *member,
			   struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };

	if (!file_open(&file, path, err) || !input_open(&input, &file, err) ||
	    !compile(&input, &run->compile, &blob, err))
		return false;
	blob.path = strdup(path + run->root_length);
	if (!blob.path)
		return fail_memory(err);
	if (!blob_encode(&blob, 1, &member->bytes, err))
		return false;
	member->info = blob.info;
	return true;
}

static void work(void *context, size_t index)
{
	const struct run *run = context;
	struct member *member = &run->members[index];
	const char *path = run->paths.at[index];
	struct deltac_error err;

	if (member->is_skipped)
		return;
	member->ok = compile_member(run, path, member, &err);
	if (!member->ok && err.code != DELTAC_WRONG_TYPE && (member->err = malloc(sizeof(err))))
		*member->err = err;
}

/*
 * Fails if a symlink on the way to the sidecar folder leads out of the staging tree, since
 * writing through it would change the build host.
 */
static bool check_stays_inside(const struct run *run, struct deltac_error *err)
{
	char part[PATH_MAX];
	struct stat status;

	for (const char *end = run->dir + run->root_length; *end;) {
		end = strchrnul(end + 1, '/');
		path_format(part, "%.*s", (int)(end - run->dir), run->dir);
		if (lstat(part, &status) == 0 && !path_lies_under(part, run->package->root))
			return fail(err, DELTAC_INVALID, "%.400s is a link that leads out of it",
				    part);
	}
	return true;
}

static bool write_sidecar(struct run *run, const struct member *member, const char *path)
{
	if (!make_folders(run->dir, run->err))
		return false;
	return file_replace(path, member->bytes.at, member->bytes.len, run->err);
}

/*
 * Writes a member's sidecar, unless an earlier member has the same key. The two then share one
 * sidecar if their digests match too. If not, the later is reported unusable, with *clash as
 * the error.
 */
static void write_or_share(struct run *run, size_t index, struct package_report *report,
			   struct deltac_error *clash)
{
	const struct member *member = &run->members[index];
	uint64_t key = file_key(&member->info.identity.id);
	uint32_t number = intern_add(&run->keys, &key);

	if (number < run->owners.len) {
		uint32_t owner = run->owners.at[number];

		report->event = PACKAGE_SHARED;
		if (identity_matches(&run->members[owner].info.identity, &member->info.identity))
			return;
		error_set(clash, DELTAC_MISMATCH, 0,
			  "its ID is also that of %s, but their digests differ",
			  run->paths.at[owner]);
		*report = (struct package_report){ PACKAGE_UNUSABLE, report->path, .err = clash };
	} else if (number == INTERN_NONE || !vec_push(&run->owners, index)) {
		run->failed = !fail_memory(run->err);
	} else {
		run->failed = !write_sidecar(run, member, report->blob_path);
	}
}

static void finish(void *context, size_t index)
{
	struct run *run = context;
	struct member *member = &run->members[index];
	struct package_report report = { PACKAGE_UNUSABLE, run->paths.at[index],
					 .err = member->err };
	char blob_path[PATH_MAX];
	struct deltac_error clash;

	if (member->ok && !run->failed) {
		path_format(blob_path, "%s/" KEY_FORMAT BLOB_SUFFIX, run->dir,
			    file_key(&member->info.identity.id));
		report = (struct package_report){ PACKAGE_WROTE, report.path, blob_path,
						  &member->info, NULL };
		write_or_share(run, index, &report, &clash);
	}
	if (!run->failed && (member->ok || member->err))
		run->package->report(run->package->context, &report);
	free(member->err);
	vec_free(&member->bytes);
}

static bool is_left_out(const struct package *package, const char *installed_path)
{
	vec_each (text, &package->excluded)
		if (strstr(installed_path, *text))
			return true;
	/* RPM keeps the debug files in the same tree. */
	return strncmp(installed_path, "/usr/lib/debug/", 15) == 0;
}

static bool mark_skipped(struct run *run)
{
	scoped(intern_free) struct intern inodes = INTERN_OF(uint64_t[2]);

	run->members = calloc(run->paths.len + 1, sizeof(*run->members));
	for (size_t i = 0; run->members && i < run->paths.len; i++) {
		uint32_t known = inodes.count;
		struct stat status;

		run->members[i].is_skipped =
			is_left_out(run->package, run->paths.at[i] + run->root_length) ||
			(lstat(run->paths.at[i], &status) == 0 && status.st_nlink > 1 &&
			 intern_add(&inodes, (uint64_t[2]){ status.st_dev, status.st_ino }) <
				 known);
	}
	return run->members;
}

static bool drop_stale(struct run *run)
{
	scoped(strings_free) string_vec blobs = { 0 };

	if (!list_blobs(run->dir, &blobs, run->err))
		return false;
	vec_each (path, &blobs) {
		uint64_t key = strtoull(strrchr(*path, '/') + 1, NULL, 16);

		if (intern_find(&run->keys, &key) != INTERN_NONE)
			continue;
		if (unlink(*path) != 0)
			return fail_errno(run->err, "cannot remove %s", *path);
		run->package->report(
			run->package->context,
			&(struct package_report){ PACKAGE_DROPPED, .blob_path = *path });
	}
	/*
	 * Remove the package's folder and SIDECAR_DIR if they are empty. Otherwise give them mode
	 * 0755, whatever they had before.
	 */
	for (int depth = 0; depth < 2; depth++, dirname(run->dir))
		if (rmdir(run->dir) != 0 && errno != ENOENT)
			chmod(run->dir, 0755);
	return true;
}

bool package_write_sidecars(const struct package *package, struct deltac_error *err)
{
	scoped(run_free) struct run run = {
		.package = package,
		.compile = package->compile,
		.root_length = strlen(package->root),
		.keys = INTERN_OF(uint64_t),
		.err = err,
	};
	char top[PATH_MAX];
	size_t unreadable = 0;
	struct stat status;

	if (stat(package->root, &status) != 0)
		return fail_errno(err, "cannot open");
	if (!S_ISDIR(status.st_mode))
		return fail(err, DELTAC_INVALID, "not a folder");
	while (run.root_length && package->root[run.root_length - 1] == '/')
		run.root_length--;
	if (!path_format(top, "%.*s/", (int)run.root_length, package->root) ||
	    !path_format(run.dir, "%.*s" SIDECAR_DIR "/%s", (int)run.root_length, top,
			 package->name) ||
	    strlen(run.dir) > PATH_MAX - 64)
		return fail(err, DELTAC_INVALID, "the folder's name is too long");
	run.compile.debug.root = package->root;
	run.compile.threads = 1;
	if (!check_stays_inside(&run, err) ||
	    !walk_folder(top, &run.paths, package->compile.warn, &unreadable, err))
		return false;
	if (!mark_skipped(&run))
		return fail_memory(err);
	if (unreadable) {
		error_set(err, DELTAC_SYSTEM, 0, "part of it cannot be read");
		package->report(
			package->context,
			&(struct package_report){ PACKAGE_UNUSABLE, package->root, .err = err });
	}
	parallel_run(&(struct parallel){
		.count = run.paths.len,
		.threads = package->compile.threads,
		.context = &run,
		.work = work,
		.finish = finish,
		.window = WINDOW,
	});
	return !run.failed && drop_stale(&run);
}
