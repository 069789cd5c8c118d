/* A depth-first search through DT_NEEDED, in the order of folders that ld.so(8) gives. */
#include "wrap/needed.h"

#include <libgen.h>
#include <string.h>

#include "elf/dynamic.h"

#define MAX_NAMES 512
#define MAX_DEPTH 16
#define MAX_CACHE_BYTES (16 << 20)

struct search {
	int root_fd;
	needed_visitor *visit;
	void *context;
	byte_vec cache;	  /* ld.so.cache */
	string_vec names; /* that were searched for */
};

/* A file whose libraries are being searched for. */
struct dependent {
	const struct image *image;
	const struct dependent *parent;
	unsigned int depth;
};

static bool visit_file(struct search *s, const struct file *file, const struct dependent *parent);

/* NOLINTBEGIN(misc-no-recursion) */
static bool try_path(struct search *s, const char *path, const struct dependent *parent)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct deltac_error ignored;

	return (*path == '/' ? file_open_in_root(&file, s->root_fd, path, &ignored)
			     : file_open(&file, path, &ignored)) &&
	       visit_file(s, &file, parent);
}

/* The file's own path begins at our root, and not at the process's. */
static bool try_beside(struct search *s, const struct image *origin, const char *relative,
		       const struct dependent *parent)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	char link[PATH_MAX], real[PATH_MAX], path[PATH_MAX];

	return path_format(link, "/proc/self/fd/%d", origin->file->fd) && realpath(link, real) &&
	       path_format(path, "%s%s", dirname(real), relative) &&
	       file_open(&file, path, &(struct deltac_error){ 0 }) && visit_file(s, &file, parent);
}

static const char *after_origin(const char *path)
{
	return path_below(path, "$ORIGIN") ?: path_below(path, "${ORIGIN}");
}

/* `folders` is a list with colons. */
static bool try_folders(struct search *s, const char *folders, const struct image *origin,
			const char *name, const struct dependent *parent)
{
	char path[PATH_MAX];

	for (size_t length; *folders; folders += length + (folders[length] == ':')) {
		length = strcspn(folders, ":");
		if (path_format(path, "%.*s/%s", (int)length, folders, name) &&
		    (after_origin(path) ? try_beside(s, origin, after_origin(path), parent)
					: try_path(s, path, parent)))
			return true;
	}
	return false;
}

static bool try_tag(struct search *s, const struct image *image, int64_t tag, const char *name,
		    const struct dependent *parent)
{
	const uint64_t offset = dynamic_value(image, tag);
	char folders[PATH_MAX];

	return offset && try_folders(s, dynamic_string(image, offset, folders, sizeof(folders)),
				     image, name, parent);
}

/* In each of its formats, the cache has every library's path as a string. */
static bool try_cache(struct search *s, const char *name, const struct dependent *parent)
{
	const char *start = (const char *)s->cache.at, *end = start + s->cache.len, *before;
	char tail[PATH_MAX];

	if (!s->cache.len || !path_format(tail, "/%s", name))
		return false;
	for (const char *at = start; (at = memmem(at, end - at, tail, strlen(tail) + 1)); at++)
		if ((before = memrchr(start, '\0', at - start)) && try_path(s, before + 1, parent))
			return true;
	return false;
}

static bool find_library(struct search *s, const char *name, const struct dependent *parent)
{
	const struct image *image = parent->image;

	if (strchr(name, '/'))
		return try_path(s, name, parent);
	for (const struct dependent *d = parent; d && !dynamic_value(image, DT_RUNPATH);
	     d = d->parent)
		if (try_tag(s, d->image, DT_RPATH, name, parent))
			return true;
	return try_folders(s, getenv("LD_LIBRARY_PATH") ?: "", image, name, parent) ||
	       try_tag(s, image, DT_RUNPATH, name, parent) || try_cache(s, name, parent) ||
	       try_folders(s, "/lib64:/usr/lib64:/lib:/usr/lib", image, name, parent);
}

static void need(struct search *s, const char *name, const struct dependent *parent)
{
	vec_each (known, &s->names)
		if (strcmp(*known, name) == 0)
			return;
	if (s->names.len < MAX_NAMES && parent->depth < MAX_DEPTH && strings_add(&s->names, name))
		find_library(s, name, parent);
}

/* False if ld.so would pass it over. */
static bool visit_file(struct search *s, const struct file *file, const struct dependent *parent)
{
	scoped(image_close) struct image image = { 0 };
	const struct dependent self = { &image, parent, parent ? parent->depth + 1 : 0 };
	const Elf64_Phdr *loader;
	char name[PATH_MAX] = "";

	if (!image_open(&image, file, &(struct deltac_error){ 0 }) ||
	    (parent && image.arch != parent->image->arch))
		return false;
	s->visit(s->context, file);
	loader = image_segment(&image, PT_INTERP);
	if (loader && loader->p_filesz < sizeof(name) &&
	    image_peek(&image, loader->p_vaddr, name, loader->p_filesz))
		need(s, name, &self);
	vec_each (entry, &image.dynamic)
		if (entry->d_tag == DT_NEEDED)
			need(s, dynamic_string(&image, entry->d_un.d_val, name, sizeof(name)),
			     &self);
	return true;
}
/* NOLINTEND(misc-no-recursion) */

void needed_visit(const struct file *file, int root_fd, needed_visitor *visit, void *context)
{
	struct search s = { .root_fd = root_fd, .visit = visit, .context = context };
	scoped(file_close) struct file cache = FILE_CLOSED;
	struct deltac_error ignored;

	if (!file_open_in_root(&cache, root_fd, "/etc/ld.so.cache", &ignored) ||
	    !file_read_vec(&cache, 0, MIN(file_size(&cache), MAX_CACHE_BYTES), &s.cache, &ignored))
		s.cache.len = 0;
	visit_file(&s, file, NULL);
	vec_free(&s.cache);
	strings_free(&s.names);
}
