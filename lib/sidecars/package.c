/*
 * Writes a package's sidecars. The files of the staging tree are compiled in parallel, and
 * their blobs are written in the order of the paths, so that the result is reproducible.
 * A sidecar from an earlier run is kept if it is what compiling would give, and is removed at the
 * end if it matches no file.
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
	bool is_current; /* the sidecar under its ID has its rules, so it was not compiled */
	bool is_named;	 /* and that sidecar has its path */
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

static void sidecar_path(const struct run *run, const struct identity *identity, char *path)
{
	path_format(path, "%s/" KEY_FORMAT BLOB_SUFFIX, run->dir, file_key(&identity->id));
}

/* Was it made by this revision, with the same debug file or none, and the same work on the code? */
static bool is_as_compiled_now(const struct run *run, const struct input *input,
			       const struct blob_info *info)
{
	const unsigned int foreseen = SOURCE_BIT(DELTAC_FROM_DEBUG_FILE) |
				      SOURCE_BIT(DELTAC_FROM_INFERENCE) | SOURCES_THOROUGH;
	const struct blob_info now = compile_forecast(input, &run->compile);

	return info->revision == now.revision && !((info->sources ^ now.sources) & foreseen);
}

static bool find_current(const struct run *run, struct input *input, struct member *member)
{
	scoped(stored_free) struct stored old = { 0 };
	scoped_free char *installed = NULL;
	char path[PATH_MAX];
	struct stat status;

	sidecar_path(run, &input->identity, path);
	if (lstat(path, &status) != 0 || status.st_mode != (S_IFREG | 0644))
		return false;
	stored_consider(path, NAMED_BY_USER, input, NULL, &old);
	if (!old.bytes.len || !is_as_compiled_now(run, input, &old.info))
		return false;
	installed = blob_decode_path(&old.bytes);
	member->is_named = installed && strcmp(installed, input->binary.image.file->path +
								  run->root_length) == 0;
	member->info = old.info;
	return true;
}

static bool read_member(const struct run *run, const char *path, bool may_keep,
			struct member *member, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped(input_close) struct input input = { 0 };
	scoped(blob_free) struct blob blob = { 0 };

	if (!file_open(&file, path, err) || !input_open(&input, &file, err))
		return false;
	member->is_current = may_keep && find_current(run, &input, member);
	if (member->is_current)
		return true;
	if (!compile(&input, &run->compile, &blob, err))
		return false;
	blob.path = strdup(path + run->root_length);
	if (!blob.path)
		return fail_memory(err);
	if (!blob_encode(&blob, 1, &member->bytes, err))
		return false;
	member->info = blob.info;
	return true;
}

static void prepare_member(const struct run *run, size_t index, bool may_keep)
{
	struct member *member = &run->members[index];
	struct deltac_error err;

	member->ok = read_member(run, run->paths.at[index], may_keep, member, &err);
	if (!member->ok && err.code != DELTAC_WRONG_TYPE && (member->err = malloc(sizeof(err))))
		*member->err = err;
}

static void work(void *context, size_t index)
{
	const struct run *run = context;

	if (!run->members[index].is_skipped)
		prepare_member(run, index, true);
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
	} else if (member->is_current) {
		report->event = PACKAGE_CURRENT;
	} else {
		run->failed = !write_sidecar(run, member, report->blob_path);
	}
}

static void finish(void *context, size_t index)
{
	struct run *run = context;
	struct member *member = &run->members[index];
	struct package_report report;
	char blob_path[PATH_MAX];
	struct deltac_error clash;

	/* Of identical files the first gives the sidecar its path, and only now is that known. */
	if (member->is_current && !member->is_named &&
	    intern_find(&run->keys, &(uint64_t){ file_key(&member->info.identity.id) }) ==
		    INTERN_NONE)
		prepare_member(run, index, false);
	report = (struct package_report){ PACKAGE_UNUSABLE, run->paths.at[index],
					  .err = member->err };
	if (member->ok && !run->failed) {
		sidecar_path(run, &member->info.identity, blob_path);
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
	struct stat status;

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
		if (rmdir(run->dir) != 0 && stat(run->dir, &status) == 0 &&
		    (status.st_mode & ALLPERMS) != 0755)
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
