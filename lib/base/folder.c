/* Creates folders, and walks them with fts(3). */
#include "base/folder.h"

#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/path.h"

bool make_folders(const char *path, struct deltac_error *err)
{
	char part[PATH_MAX];
	const char *end = path;

	while (*end) {
		end = strchrnul(end + 1, '/');
		if (!path_format(part, "%.*s", (int)(end - path), path) ||
		    (mkdir(part, 0755) == 0 ? chmod(part, 0755) != 0 : errno != EEXIST))
			return fail_errno(err, "cannot create %s", path);
	}
	return true;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void drop_fts(FTS **fts)
{
	if (*fts)
		fts_close(*fts);
}

bool walk_folder(const char *folder, string_vec *paths, warning_sink *sink, size_t *unreadable,
		 struct deltac_error *err)
{
	char *roots[] = { (char *)folder, NULL };
	scoped(drop_fts) FTS *fts =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);

	if (!fts)
		return fail_errno(err, "cannot read");
	for (FTSENT *entry; (entry = fts_read(fts));) {
		int info = entry->fts_info;
		struct statfs system;

		/* procfs and sysfs hold no programs, and reading there can have side effects. */
		if (info == FTS_D && entry->fts_level > 0 &&
		    entry->fts_statp->st_dev != entry->fts_parent->fts_statp->st_dev &&
		    statfs(entry->fts_path, &system) == 0 &&
		    (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC))
			fts_set(fts, entry, FTS_SKIP);
		if (info == FTS_F && !strings_add(paths, entry->fts_path))
			return fail_memory(err);
		if ((info == FTS_DNR || info == FTS_ERR || info == FTS_NS) &&
		    entry->fts_errno != ENOENT) {
			warn_about(sink, entry->fts_path, "cannot read: %s",
				   strerror(entry->fts_errno));
			++*unreadable;
		}
	}
	return true;
}

void complete_path(const char *prefix, string_vec *paths)
{
	scoped(strings_free) string_vec all = { 0 };
	const char *slash = strrchr(prefix, '/');
	struct deltac_error ignored;
	char folder[PATH_MAX];
	size_t unreadable = 0;

	if (!slash || slash == prefix ||
	    !path_format(folder, "%.*s", (int)(slash - prefix), prefix))
		return;
	walk_folder(folder, &all, NULL, &unreadable, &ignored);
	vec_each (path, &all)
		if (strncmp(*path, prefix, strlen(prefix)) == 0)
			strings_add(paths, *path);
}
