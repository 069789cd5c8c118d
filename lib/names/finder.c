/* Settles which file an ID means, gathers the paths that it has had, and checks each of them. */
#include "names/finder.h"

#include "base/clock.h"
#include "config.h"
#ifdef HAVE_BPF
#include "pins/inodes.h"
#endif

/* Pins may be destroyed and made again, so they are opened anew after this long. */
#define REOPEN_NS NS_PER_SECOND

struct search {
	const struct finder *finder;
	uint64_t key;
	struct file *file;
	struct found *found;
	string_vec paths;
	size_t tried; /* how many of the paths */
	bool has_identity;
	struct identity identity;
};

/* Closes the file unless it is the one. */
static bool accept_file(struct search *s, const char *name)
{
	struct deltac_error ignored;

	s->found->identity = s->identity;
	if (file_has_key(s->file, s->key) &&
	    (s->has_identity ? file_has_identity(s->file, &s->identity, &ignored)
			     : file_identify(s->file, &s->found->identity, &ignored)) &&
	    path_format(s->found->path, "%s", name)) {
		s->file->path = s->found->path;
		return true;
	}
	file_close(s->file);
	return false;
}

static bool try_new_paths(struct search *s)
{
	struct deltac_error ignored;

	while (s->tried < s->paths.len) {
		const char *path = s->paths.at[s->tried++];

		if (*path == '/' && file_open(s->file, path, &ignored) && accept_file(s, path))
			return true;
	}
	return false;
}

static void note_blob(struct search *s, const char *path)
{
	scoped(stored_free) struct stored stored = { 0 };
	scoped_free char *installed = NULL;
	struct deltac_error ignored;

	if (!stored_read(&stored, path, false, &ignored))
		return;
	if (!s->has_identity || identity_matches(&s->identity, &stored.info.identity)) {
		identity_merge(&stored.info.identity, &s->identity);
		s->identity = stored.info.identity;
	}
	s->has_identity = true;
	if ((installed = blob_decode_path(&stored.bytes)))
		strings_add(&s->paths, installed);
}

static bool try_store(struct search *s)
{
	struct store *store = s->finder->store;
	scoped(sidecars_free) sidecar_vec sidecars = { 0 };
	scoped(strings_free) string_vec watched = { 0 };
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
	if (try_new_paths(s))
		return true;
	/* Last, since any user's file gets there. */
	watched_list(&store->watched, s->key, &watched, &s->paths);
	vec_each (blob, &watched)
		note_blob(s, *blob);
	return try_new_paths(s);
}

/* A listed path at which there is a file with the same ID as the found one, but other bytes. */
static const char *find_twin(const struct search *s)
{
	vec_each (path, &s->paths) {
		scoped(file_close) struct file other = FILE_CLOSED;
		struct deltac_error err;

		if (**path == '/' && strcmp(*path, s->found->path) != 0 &&
		    file_open(&other, *path, &err) && !is_same_inode(&other.stat, &s->file->stat) &&
		    file_has_key(&other, s->key) &&
		    !file_has_identity(&other, &s->found->identity, &err) &&
		    err.code == DELTAC_MISMATCH)
			return *path;
	}
	return NULL;
}

static void close_pins(struct finder *finder)
{
	vec_each (fd, &finder->files_fds)
		close(*fd);
	finder->files_fds.len = 0;
}

void finder_close(struct finder *finder)
{
	close_pins(finder);
	vec_free(&finder->files_fds);
}

#ifdef HAVE_BPF
/* Opens the pins that were named, or else each default folder, until `visit` returns true. */
static void visit_pins(const struct pins_options *named,
		       bool (*visit)(void *context, struct registry *registry), void *context)
{
	bool is_named = named->dir || named->layout;

	for (size_t i = 0; is_named ? i < 1 : layouts[i] != NULL; i++) {
		scoped(registry_close) struct registry registry = { 0 };
		struct deltac_error ignored;
		bool ok =
			pins_open(&registry.pins,
				  is_named ? named : &(struct pins_options){ .layout = layouts[i] },
				  PINS_READ, &ignored);

		pins_unlock(&registry.pins);
		if (ok && registry.pins.arch && visit(context, &registry))
			return;
	}
}

static bool try_pin_folder(void *context, struct registry *registry)
{
	scoped(inode_vec_free) inode_vec inodes = { 0 };
	struct search *s = context;
	struct deltac_error ignored;
	struct loaded_file loaded;

	if (!registry_find(registry, s->key, &loaded))
		return false;
	if (!s->has_identity)
		s->identity = loaded_identity(&loaded);
	s->has_identity = true;
	if (loaded.path_is_cut)
		complete_path(loaded.path, &s->paths);
	strings_add(&s->paths, loaded.path);
	if (try_new_paths(s) || try_store(s))
		return true;
	inodes_list(&registry->pins, &inodes, &ignored);
	vec_each (inode, &inodes)
		if (inode->entry.file == s->key)
			inode_record_paths(inode, &s->paths);
	return try_new_paths(s);
}

static bool try_pins(struct search *s)
{
	visit_pins(&s->finder->pins, try_pin_folder, s);
	return s->file->fd >= 0;
}

static bool keep_files_fd(void *context, struct registry *registry)
{
	struct finder *finder = context;

	(void)vec_push(&finder->files_fds, take_fd(&registry->pins.maps[MAP_FILES].fd));
	return false;
}

bool finder_ask_pins(struct finder *finder, uint64_t key, struct identity *identity)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
	struct loaded_file loaded;

	if (!finder->opened_ns || now_ns - finder->opened_ns >= REOPEN_NS) {
		close_pins(finder);
		visit_pins(&finder->pins, keep_files_fd, finder);
		finder->opened_ns = now_ns;
	}
	vec_each (fd, &finder->files_fds)
		if (bpf_map_lookup_elem(*fd, &key, &loaded) == 0 && loaded.is_whole) {
			*identity = loaded_identity(&loaded);
			return true;
		}
	return false;
}
#else
static bool try_pins(struct search *s)
{
	(void)s;
	return false;
}

bool finder_ask_pins(struct finder *finder, uint64_t key, struct identity *identity)
{
	(void)finder, (void)key, (void)identity;
	return false;
}
#endif

static void try_mapped(void *context, const struct file *file)
{
	struct search *s = context;

	if (s->file->fd >= 0)
		return;
	file_dup(s->file, file);
	accept_file(s, file->path);
}

static bool try_elsewhere(struct search *s)
{
	const struct finder *finder = s->finder;
	struct deltac_error ignored;

	return (vdso_open(s->file, &ignored) && accept_file(s, VDSO_NAME)) ||
	       (s->paths.len && visit_mapped_files(try_mapped, s, &ignored) && s->file->fd >= 0) ||
	       (debuginfod_fetch(finder->servers, DEBUGINFOD_EXECUTABLE, &s->identity.build_id,
				 finder->warn, s->file) &&
		accept_file(s, s->paths.len ? *s->paths.at : s->file->path));
}

static bool search(struct search *s, const struct object *given, struct deltac_error *err)
{
	const char *twin;
	bool is_settled;

	if ((given && file_open(s->file, given->path, err) && accept_file(s, given->path)) ||
	    try_pins(s))
		return true;
	is_settled = s->has_identity;
	if (try_store(s)) {
		if (is_settled || !(twin = find_twin(s)))
			return true;
		file_close(s->file);
		return fail(
			err, DELTAC_MISMATCH,
			"two different files have this ID, %.150s and %.150s: name the file, or --pin-dir",
			s->found->path, twin);
	}
	if (try_elsewhere(s))
		return true;
	if (given || s->paths.len)
		return fail(err, DELTAC_MISMATCH, "its file, %.300s, has gone or changed",
			    given ? given->path : *s->paths.at);
	return fail(
		err, DELTAC_MISMATCH,
		"neither the store nor the pins know a file with this ID: name the file, or --store or --pin-dir");
}

bool find_file_by_id(const struct finder *finder, uint64_t key, const struct object *given,
		     struct file *file, struct found *found, struct deltac_error *err)
{
	struct search s = { finder, key, file, found, .has_identity = given };
	bool is_found;

	*file = FILE_CLOSED;
	if (given)
		s.identity = given->identity;
	is_found = search(&s, given, err);
	strings_free(&s.paths);
	return is_found;
}
