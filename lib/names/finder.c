/* Gathers the paths that an ID has had, and accepts only a file that still has that ID. */
#include "names/finder.h"

#include <fcntl.h>

#include "config.h"
#ifdef HAVE_BPF
#include "pins/inodes.h"
#endif

struct search {
	const struct finder *finder;
	uint64_t key;
	struct file *file;
	char *path;
	string_vec paths;
	struct identity identity; /* as recorded; a digest of 0 is not known */
};

/* The ID hashes only a file's ends, so another file may have it too. */
static bool is_recorded_file(const struct search *s)
{
	scoped(input_close) struct input input = { 0 };
	struct deltac_error ignored;

	return !s->identity.digest || (input_open(&input, s->file, &ignored) &&
				       input_check_match(&input, &s->identity, &ignored));
}

/* Closes the file unless it is the one. */
static bool accept_file(struct search *s, const char *name)
{
	struct deltac_error ignored;
	struct file_id id;

	if (file_id_of(s->file, &id, &ignored) && file_key(&id) == s->key && is_recorded_file(s) &&
	    path_format(s->path, "%s", name)) {
		s->file->path = s->path;
		return true;
	}
	file_close(s->file);
	return false;
}

static bool try_paths(struct search *s, size_t first)
{
	struct deltac_error ignored;

	for (size_t i = first; i < s->paths.len; i++)
		if (*s->paths.at[i] == '/' && file_open(s->file, s->paths.at[i], &ignored) &&
		    accept_file(s, s->paths.at[i]))
			return true;
	return false;
}

static void note_blob(struct search *s, const char *path)
{
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	struct deltac_error ignored;

	if (!stored_read(&stored, path, false, &ignored))
		return;
	if (!s->identity.digest)
		s->identity = stored.info.identity;
	if ((installed = blob_decode_path(&stored.bytes)))
		strings_add(&s->paths, installed);
}

static bool try_store(struct search *s)
{
	struct store *store = s->finder->store;
	scoped(sidecars_free) sidecar_vec sidecars = { 0 };
	const struct path_entry *known;
	struct deltac_error ignored;
	char path[PATH_MAX];
	size_t count;

	/* A co-process outlives builds and loads, so the lists are read anew. */
	store_sync_paths(store);
	known = paths_of(store_paths(store), s->key, &count);
	for (size_t i = 0; i < count; i++)
		strings_add(&s->paths, known[i].path);
	if (*store->dir && store_blob_path(store, s->key, path))
		note_blob(s, path);
	sidecars_find(&sidecars, &s->key, &ignored);
	vec_each (sidecar, &sidecars)
		note_blob(s, sidecar->path);
	return try_paths(s, 0);
}

#ifdef HAVE_BPF
static bool try_pin_folder(struct search *s, const struct pins_options *options)
{
	scoped(registry_close) struct registry registry = { 0 };
	scoped(inode_vec_free) inode_vec inodes = { 0 };
	struct deltac_error ignored;
	struct loaded_file loaded;
	size_t first = s->paths.len;
	bool ok = pins_open(&registry.pins, options, PINS_READ, &ignored);

	pins_unlock(&registry.pins);
	if (!ok || !registry_find(&registry, s->key, &loaded) ||
	    !strings_add(&s->paths, loaded.path))
		return false;
	s->identity = (struct identity){ loaded.id, s->identity.build_id, loaded.digest,
					 loaded.code_digest };
	if (try_paths(s, first++))
		return true;
	inodes_list(&registry.pins, &inodes, &ignored);
	vec_each (inode, &inodes)
		if (inode->entry.file == s->key)
			strings_add(&s->paths, inode->path);
	return try_paths(s, first);
}

static bool try_pins(struct search *s)
{
	const struct pins_options *named = &s->finder->pins;

	if (named->dir || named->layout)
		return try_pin_folder(s, named);
	for (const struct layout *const *layout = layouts; *layout; layout++)
		if (try_pin_folder(s, &(struct pins_options){ .layout = *layout }))
			return true;
	return false;
}
#else
static bool try_pins(struct search *s)
{
	(void)s;
	return false;
}
#endif

static void try_mapped(void *context, const struct file *file)
{
	struct search *s = context;

	if (s->file->fd >= 0)
		return;
	*s->file = *file;
	s->file->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (file->in_container)
		s->file->root_fd = fcntl(file->root_fd, F_DUPFD_CLOEXEC, 0);
	accept_file(s, file->path);
}

static bool search_everywhere(struct search *s)
{
	const struct finder *finder = s->finder;
	struct deltac_error ignored;

	return try_store(s) || try_pins(s) ||
	       (vdso_open(s->file, &ignored) && accept_file(s, VDSO_NAME)) ||
	       (s->paths.len && visit_mapped_files(try_mapped, s, &ignored) && s->file->fd >= 0) ||
	       (debuginfod_fetch(finder->servers, DEBUGINFOD_EXECUTABLE, &s->identity.build_id,
				 finder->warn, s->file) &&
		accept_file(s, s->paths.len ? *s->paths.at : s->file->path));
}

bool find_file_by_id(const struct finder *finder, uint64_t key, const char *given,
		     struct file *file, char *path, struct deltac_error *err)
{
	struct search s = { .finder = finder, .key = key, .file = file, .path = path };
	bool is_found;

	*file = FILE_CLOSED;
	is_found = (given && file_open(file, given, err) && accept_file(&s, given)) ||
		   search_everywhere(&s);
	if (!is_found && (given || s.paths.len))
		error_set(err, DELTAC_MISMATCH, 0, "its file, %.300s, has gone or changed",
			  given ?: *s.paths.at);
	else if (!is_found)
		error_set(
			err, DELTAC_MISMATCH, 0,
			"neither the store nor the pins know a file with this ID: name the file, or --store or --pin-dir");
	strings_free(&s.paths);
	return is_found;
}
