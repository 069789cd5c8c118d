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
};

/* Closes the file unless it is the one. */
static bool accept_file(const struct search *s, const char *name)
{
	const struct inode_id *wanted = &s->request->id;
	struct deltac_error ignored;

	if (inode_entry_begin(s->probe, s->file, s->id, &ignored) &&
	    inode_key_is_same(&s->id->key, &wanted->key) &&
	    s->id->state.generation == wanted->state.generation &&
	    path_format(s->path, "%s", name)) {
		s->file->path = s->path;
		return true;
	}
	file_close(s->file);
	return false;
}

static bool try_mapping(const struct search *s)
{
	scoped(process_free) struct process process = { 0 };
	struct deltac_error ignored;
	const struct mapping *mapping;
	size_t before;

	if (!process_read(&process, s->request->pid, &ignored))
		return false;
	before = vec_count_up_to(&process.mappings, s->request->address);
	mapping = before ? &process.mappings.at[before - 1] : NULL;
	return mapping && mapping->inode && mapping_open(process.tid, mapping, s->file, &ignored) &&
	       accept_file(s, mapping->path);
}

/* A file that is not found under our own root is a container's. */
static bool try_root(const struct search *s, pid_t pid, const char *path)
{
	struct deltac_error ignored;
	scoped_fd int root_fd = -1;
	char root[32];

	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0 || !file_open_in_root(s->file, root_fd, path, &ignored) ||
	    !accept_file(s, path))
		return false;
	s->file->in_container = pid != getpid();
	if (s->file->in_container)
		s->file->root_fd = take_fd(&root_fd);
	return true;
}

bool locate_file(const struct request *request, struct inode_probe *probe, struct file *file,
		 char *path, struct inode_id *id)
{
	const struct search s = { request, probe, file, path, id };
	/* A short-lived process in a container usually has a parent that is still in there. */
	const pid_t roots[] = { getpid(), request->pid, request->parent };

	if (try_mapping(&s))
		return true;
	for (size_t i = 0; request->path && i < ARRAY_LEN(roots); i++)
		if (try_root(&s, roots[i], request->path) ||
		    (request->root_size &&
		     try_root(&s, roots[i], request->path + request->root_size)))
			return true;
	return false;
}
