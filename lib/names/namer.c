/* Keeps an object for each file ID that has been asked for. */
#include "names/namer.h"

#include "base/clock.h"
#include "config.h"
#include "interp/script_names.h"
#include "process/space.h"
#ifdef HAVE_BPF
#include "pins/names.h"
#endif

/* Each takes up to four descriptors. */
#define MAX_OPEN_FILES 128
/* A file that was not found is looked for again after this long. */
#define RETRY_NS NS_PER_SECOND

bool namer_open(struct namer *namer, const char *store_dir, const struct pins_options *pins,
		const struct compile_options *options, struct deltac_error *err)
{
	*namer = (struct namer){
		.finder = { &namer->store, *pins, &namer->objects.servers, options->warn },
	};
	objects_init(&namer->objects, &namer->store, &(struct target_options){ *options, false });
	return store_open(&namer->store, store_dir, options->warn, err);
}

void namer_close(struct namer *namer)
{
	vec_free(&namer->naming.frames);
	vec_free(&namer->files);
	vec_free(&namer->late.segments);
	texts_free(&namer->texts);
	if (namer->has_names)
		close(namer->names_fd);
	objects_free(&namer->objects);
	store_close(&namer->store);
}

/* NULL without memory. */
static struct named_file *entry_for(struct namer *namer, uint64_t key)
{
	size_t at = vec_count_up_to(&namer->files, key);
	struct named_file *place;

	if (at && namer->files.at[at - 1].key == key)
		return &namer->files.at[at - 1];
	if (!vec_reserve(&namer->files, 1))
		return NULL;
	place = namer->files.at + at;
	memmove(place + 1, place, (namer->files.len++ - at) * sizeof(*place));
	*place = (struct named_file){ .key = key };
	return place;
}

static void let_go(struct named_file *entry)
{
	if (entry->object)
		object_release(entry->object);
	*entry = (struct named_file){ .key = entry->key, .given = entry->given };
}

static void close_least_used(struct namer *namer)
{
	struct named_file *oldest = NULL;
	size_t open = 0;

	vec_each (file, &namer->files) {
		if (!file->object || file->given)
			continue;
		open++;
		oldest = !oldest || file->used_at < oldest->used_at ? file : oldest;
	}
	if (open >= MAX_OPEN_FILES)
		let_go(oldest);
}

static bool adopt(struct namer *namer, struct named_file *entry, struct file *file,
		  struct deltac_error *err)
{
	struct object *object = objects_adopt(&namer->objects, file->path, file, NULL);

	if (!object)
		return fail_memory(err);
	if (object->is_usable) {
		entry->object = object;
		return true;
	}
	*err = object->err;
	object_release(object);
	return false;
}

bool namer_add_file(struct namer *namer, const char *path, uint64_t *key, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct named_file *entry;
	struct file_id id;

	if (!file_open(&file, path, err) || !file_id_of(&file, &id, err))
		return false;
	*key = file_key(&id);
	entry = entry_for(namer, *key);
	if (!entry)
		return fail_memory(err);
	if (!entry->object || !is_same_version(&entry->object->file.stat, &file.stat)) {
		let_go(entry);
		if (!adopt(namer, entry, &file, err))
			return false;
	}
	entry->given = entry->object->path;
	return true;
}

static void look_for(struct namer *namer, struct named_file *entry)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	char path[PATH_MAX];

	if (entry->tried_ns && clock_ns(CLOCK_MONOTONIC) - entry->tried_ns < RETRY_NS)
		return;
	close_least_used(namer);
	if (find_file_by_id(&namer->finder, entry->key, entry->given, &file, path, &entry->err))
		adopt(namer, entry, &file, &entry->err);
	entry->tried_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool is_current(const struct object *object)
{
	struct deltac_error ignored;

	return object->symbolizer ? symbolizer_is_current(object->symbolizer)
				  : file_check_unchanged(&object->file, &ignored);
}

bool namer_find(struct namer *namer, uint64_t key, uint64_t vaddr, bool inlines,
		struct deltac_error *err)
{
	struct named_file *entry = key ? entry_for(namer, key) : NULL;

	if (!key)
		return fail(err, DELTAC_INVALID,
			    "file 0 is code in no file, or in one that was not loaded");
	if (!entry)
		return fail_memory(err);
	if (entry->object && !is_current(entry->object))
		let_go(entry);
	if (!entry->object)
		look_for(namer, entry);
	if (!entry->object) {
		*err = entry->err;
		return false;
	}
	entry->used_at = ++namer->uses;
	namer->path = entry->object->path;
	return object_name(&namer->objects, entry->object, vaddr, inlines, &namer->naming) ||
	       fail_memory(err);
}

#ifdef HAVE_BPF
/* A miss opens the map anew, since the pins may have been destroyed and made again. */
static bool read_name(struct namer *namer, uint64_t key, struct deltac_name *name,
		      struct deltac_error *err)
{
	if (namer->has_names && names_find(namer->names_fd, key, name))
		return true;
	if (namer->has_names)
		close(namer->names_fd);
	namer->has_names = names_open(&namer->names_fd, &namer->finder.pins, err);
	return namer->has_names &&
	       (names_find(namer->names_fd, key, name) ||
		fail(err, DELTAC_MISMATCH,
		     "the pins do not have this name: they keep the latest %u, and only on the host of the trace",
		     DELTAC_NAME_SLOTS));
}
#else
static bool read_name(struct namer *namer, uint64_t key, struct deltac_name *name,
		      struct deltac_error *err)
{
	(void)namer, (void)key, (void)name;
	return fail(err, DELTAC_UNSUITABLE, "this deltac was built without BPF");
}
#endif

bool namer_find_frame(struct namer *namer, uint64_t key, uint64_t frame, bool inlines,
		      struct deltac_error *err)
{
	source_frame_vec *frames = &namer->naming.frames;
	uint64_t address = frame_site(frame);
	struct deltac_name name;

	if (frame & DELTAC_FRAME_NOT_LOADED &&
	    !late_files_resolve(&namer->late, &namer->finder.pins, &key, &address, err))
		return false;
	if (!(frame & DELTAC_FRAME_INTERPRETED))
		return namer_find(namer, key, address, inlines, err);
	if (!read_name(namer, key, &name, err))
		return false;
	texts_free(&namer->texts);
	frames->len = 0;
	if (!vec_push(frames, script_name_text(&namer->texts, &name, (uint32_t)frame)))
		return fail_memory(err);
	namer->naming.is_in_file = true;
	namer->path = frames->at->source;
	return true;
}
