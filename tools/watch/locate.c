/* Tries the process's mapping, and then the path under each root that may still lead to it. */
#include "watch/locate.h"

#include <fcntl.h>
#include <stdio.h>

#include "process/procfs.h"

struct search {
	const struct request *request;
	struct inode_probe *probe;
	struct file *file;
	char *path;
	struct inode_id *id;
	struct deltac_error *err; /* the first failure that says more than "it is not here" */
};

static bool note_failure(const struct search *s, const struct deltac_error *err)
{
	if (!s->err->code && err->code == DELTAC_SYSTEM && err->sys_errno != ENOENT &&
	    err->sys_errno != ENOTDIR && err->sys_errno != ESRCH)
		*s->err = *err;
	return false;
}

/* Closes the file unless it is the one. */
static bool accept_file(const struct search *s, const char *name)
{
	const struct inode_id *wanted = &s->request->id;
	struct deltac_error err = { 0 };

	if (inode_entry_identify(s->probe, s->file, wanted->key.page_offset, s->id, &err) &&
	    inode_is_same(&s->id->key, &wanted->key) &&
	    s->id->state.generation == wanted->state.generation &&
	    path_format(s->path, "%s", name)) {
		s->file->path = s->path;
		return true;
	}
	file_close(s->file);
	return note_failure(s, &err);
}

static bool try_mapping(const struct search *s)
{
	scoped(process_free) struct process process = { 0 };
	struct deltac_error err;
	const struct mapping *mapping;
	size_t before;

	if (!process_read(&process, s->request->pid, &err))
		return false;
	before = vec_count_up_to(&process.mappings, s->request->address);
	mapping = before ? &process.mappings.at[before - 1] : NULL;
	if (!mapping || !mapping->inode)
		return false;
	if (mapping_open(process.tid, mapping, s->file, &err))
		return accept_file(s, mapping->path);
	if (!*s->path)
		path_format(s->path, "%s", mapping->path);
	if (err.code == DELTAC_WRONG_TYPE && mapping->inode == s->request->id.key.inode)
		*s->err = err;
	/* The error is that of the last way in, which may be a path outside its namespace. */
	if (!mapping_stat(process.tid, mapping, &(struct stat){ 0 }) && errno == EACCES)
		(void)fail_errno(&err, "cannot open");
	return note_failure(s, &err);
}

/* A file that is not found under our own root is a container's. */
static bool try_root(const struct search *s, pid_t pid, const char *path)
{
	struct deltac_error err;
	scoped_fd int root_fd = -1;
	char root[32];

	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return false;
	if (!file_open_in_root(s->file, root_fd, path, &err))
		return note_failure(s, &err);
	if (!accept_file(s, path))
		return false;
	s->file->in_container = pid != getpid();
	if (s->file->in_container)
		s->file->root_fd = take_fd(&root_fd);
	return true;
}

static bool try_all(const struct search *s)
{
	const struct request *request = s->request;
	/* A short-lived process in a container usually has a parent that is still in there. */
	const pid_t roots[] = { getpid(), request->pid, request->parent };

	if (try_mapping(s))
		return true;
	for (size_t i = 0; request->path && i < ARRAY_LEN(roots); i++)
		if (try_root(s, roots[i], request->path) ||
		    (request->root_size &&
		     try_root(s, roots[i], request->path + request->root_size)))
			return true;
	return false;
}

/* A process's folder in /proc has its effective IDs, even if it is not dumpable. */
static bool credentials_of(pid_t pid, struct credentials *credentials)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	if (stat(path, &status) != 0 || !status.st_uid)
		return false;
	*credentials = (struct credentials){ status.st_uid, status.st_gid };
	return true;
}

bool locate_file(const struct request *request, struct inode_probe *probe, struct file *file,
		 char *path, struct inode_id *id, struct credentials *credentials,
		 struct deltac_error *err)
{
	const struct search s = { request, probe, file, path, id, err };
	bool is_found;

	*credentials = (struct credentials){ 0 };
	*err = (struct deltac_error){ 0 };
	is_found = try_all(&s);
	if (!is_found && (err->sys_errno == EACCES || err->sys_errno == EPERM) &&
	    (credentials_of(request->pid, credentials) ||
	     credentials_of(request->parent, credentials))) {
		is_found = sandbox_act_as(*credentials) && try_all(&s);
		if (!sandbox_act_as((struct credentials){ 0 }))
			return fail_errno(err, "cannot become root again");
	}
	if (is_found)
		*err = (struct deltac_error){ 0 };
	else if (!err->code)
		error_set(
			err, DELTAC_MISMATCH, 0,
			"not found: no process that was seen with it still maps it, and its path leads elsewhere");
	return is_found;
}
