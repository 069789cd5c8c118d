/* Keeps an object for each file ID that has been asked for. */
#include "names/namer.h"

#include "base/clock.h"
#include "config.h"
#include "process/space.h"
#include "runtimes/frame_names.h"
#ifdef HAVE_BPF
#include "pins/names.h"
#endif

/* A file is looked for again after this long if it was not found, or the pins hold another. */
#define RETRY_NS NS_PER_SECOND

bool namer_open(struct namer *namer, const char *store_dir, const struct pins_options *pins,
		const struct compile_options *options, struct deltac_error *err)
{
	*namer = (struct namer){
		.finder = { &namer->store, *pins, &namer->objects.servers, options->warn },
	};
	objects_init(&namer->objects, &namer->store,
		     &(struct target_options){ .compile = *options });
	namer->objects.hides_losses = true;
	return store_open(&namer->store, store_dir, options->warn, err);
}

void namer_close(struct namer *namer)
{
	vec_free(&namer->naming.frames);
	vec_free(&namer->files);
	vec_free(&namer->late.segments);
	string_pool_free(&namer->texts);
#ifdef HAVE_BPF
	array_view_close(&namer->names);
#endif
	finder_close(&namer->finder);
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

static bool has_file(const struct named_file *entry)
{
	return entry->object && entry->object->is_usable && !entry->object->is_lost;
}

static bool adopt(struct namer *namer, struct named_file *entry, struct file *file,
		  const struct identity *identity, struct deltac_error *err)
{
	struct objects *objects = &namer->objects;

	if (entry->object ? !object_replace(objects, entry->object, file)
			  : !(entry->object = objects_adopt(objects, file->path, file, NULL)))
		return fail_memory(err);
	entry->object->identity = *identity;
	entry->object->has_identity = true;
	if (!entry->is_given)
		object_let_close(objects, entry->object);
	if (entry->object->is_usable)
		return true;
	*err = entry->object->err;
	return false;
}

bool namer_add_file(struct namer *namer, const char *path, uint64_t *key, struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct named_file *entry;
	struct identity identity;

	objects_make_room(&namer->objects, NULL);
	if (!file_open(&file, path, err) || !file_identify(&file, &identity, err))
		return false;
	*key = file_key(&identity.id);
	entry = entry_for(namer, *key);
	if (!entry)
		return fail_memory(err);
	if (entry->is_given && has_file(entry) &&
	    is_same_version(&entry->object->status, &file.stat))
		return true;
	entry->is_given = true;
	return adopt(namer, entry, &file, &identity, err);
}

static bool is_due(const struct named_file *entry)
{
	return !entry->tried_ns || clock_ns(CLOCK_MONOTONIC_COARSE) - entry->tried_ns >= RETRY_NS;
}

static bool look_for(struct namer *namer, struct named_file *entry)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct found found;
	bool ok;

	objects_make_room(&namer->objects, NULL);
	ok = find_file_by_id(&namer->finder, entry->key, entry->is_given ? entry->object : NULL,
			     &file, &found, &entry->err) &&
	     adopt(namer, entry, &file, &found.identity, &entry->err);
	entry->tried_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
	return ok;
}

/* Another file with the same ID may have taken its place in the pins. */
static void follow_pins(struct namer *namer, struct named_file *entry)
{
	struct object *object = entry->object;
	struct deltac_error ignored;
	struct identity pinned;

	entry->tried_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
	if (!finder_ask_pins(&namer->finder, entry->key, &pinned) ||
	    identity_matches(&pinned, &object->identity) || !object_open(&namer->objects, object))
		return;
	if (file_has_identity(&object->file, &pinned, &ignored)) {
		object->identity = pinned;
		return;
	}
	object_release(&namer->objects, object);
	entry->tried_ns = 0;
}

static bool name_in(struct namer *namer, const struct named_file *entry, uint64_t vaddr,
		    bool inlines)
{
	namer->path = entry->object->path;
	namer->vaddr = vaddr;
	return object_name(&namer->objects, entry->object, vaddr, inlines, &namer->naming);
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
	if (has_file(entry) && !entry->is_given && is_due(entry))
		follow_pins(namer, entry);
	if (has_file(entry)) {
		if (name_in(namer, entry, vaddr, inlines))
			return true;
		if (!entry->object->is_lost)
			return fail_memory(err);
		entry->tried_ns = 0;
	}
	if (is_due(entry) && look_for(namer, entry)) {
		if (name_in(namer, entry, vaddr, inlines))
			return true;
		if (!entry->object->is_lost)
			return fail_memory(err);
		entry->err = entry->object->err;
	}
	*err = entry->err;
	return false;
}

#ifdef HAVE_BPF
/* A miss opens the map anew, since the pins may have been destroyed and made again. */
static bool read_name(struct namer *namer, uint64_t key, struct deltac_name *name,
		      struct deltac_error *err)
{
	if (names_find(&namer->names, key, name))
		return true;
	array_view_close(&namer->names);
	return names_open(&namer->names, &namer->finder.pins, err) &&
	       (names_find(&namer->names, key, name) ||
		fail(err, DELTAC_MISMATCH,
		     "the pins do not have this name: they keep the latest %u MiB of names, and only on the host of the trace",
		     DELTAC_NAME_RING_WORDS / 2 * 8 >> 20));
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
	string_pool_free(&namer->texts);
	frames->len = 0;
	if (!vec_push(frames, frame_name_text(&namer->texts, &name, (uint32_t)frame)))
		return fail_memory(err);
	namer->naming.is_in_file = true;
	namer->naming.start = namer->vaddr = 0;
	namer->path = frames->at->source;
	return true;
}
