/* Loads objects' tables, enters their inodes, and takes both away again. */
#include "profile/residents.h"

#include "profile/records.h"

#define SWEEP_INTERVAL_NS NS_PER_SECOND
/* The entry goes a sweep before the object, so that samples on their way can still be named. */
#define SWEEPS_UNTIL_REMOVED 2
#define SWEEPS_UNTIL_RELEASED 3

#define ADDRESS_LIMIT ((1ULL << FRAME_ADDRESS_BITS) - 1)

void residents_free(struct residents *residents)
{
	inode_probe_close(&residents->probe);
	vec_free(&residents->all);
}

static struct inode_maps maps_of(const struct residents *residents)
{
	return (struct inode_maps){ .entries = residents->inodes };
}

/* NULL without memory. */
static struct resident *resident_at(struct residents *residents, uint32_t number)
{
	while (residents->all.len <= number)
		if (!vec_push(&residents->all, (struct resident){ 0 }))
			return NULL;
	return &residents->all.at[number];
}

/* With the object's inode, if the kernel can tell it. The vDSO's is all zeros. */
static struct resident *identify(struct residents *residents, struct object *object)
{
	struct resident *resident = resident_at(residents, object->number);
	struct deltac_error ignored;

	if (!resident || resident->tried_probe)
		return resident;
	resident->tried_probe = true;
	resident->has_id =
		!object->mapping.inode ||
		(object_open(residents->objects, object) && !object->is_restored &&
		 inode_entry_identify(&residents->probe, &object->file, object_page_offset(object),
				      &resident->id, &ignored));
	/* Until it has this entry, the kernel reports every subvolume as 0. */
	inode_entry_put_btrfs(maps_of(residents), &residents->probe.btrfs, &ignored);
	return resident;
}

bool residents_confirm(struct residents *residents, const struct region *region,
		       const struct inode_id *seen)
{
	struct resident *resident;
	struct inode_id id = *seen;

	if (!region || region->is_copy)
		return region;
	if (!region->object || (!id.key.device && id.key.inode == ANONYMOUS_INODE))
		return !region->object;
	resident = identify(residents, region->object);
	if (!resident)
		return false;
	/* A file that cannot be opened has no rules to be mistaken in. */
	if (!region->object->was_opened && id.key.inode == region->object->mapping.inode) {
		resident->id = id;
		resident->id.key.page_offset = 0;
		resident->has_id = true;
	}
	return resident->has_id && inode_id_is_unchanged(&resident->id, &id);
}

static bool load_table(struct residents *residents, struct object *object,
		       struct deltac_inode *entry, struct deltac_error *err)
{
	const struct blob *blob = object_rules(residents->objects, object);

	if (!blob)
		return true;
	if (!loader_load_blob(residents->loader, blob, object->path, err))
		return false;
	entry->file = object->loaded_key = file_key(&blob->info.identity.id);
	entry->digest = blob->info.identity.digest;
	entry->code_digest = blob->info.identity.code_digest;
	entry->flags = blob->table.rows ? DELTAC_INODE_HAS_TABLE : 0;
	return true;
}

static bool enter(struct residents *residents, struct object *object, struct resident *resident,
		  struct deltac_error *err)
{
	/* The addresses of a file that is no program are its offsets. */
	struct inode_record record = {
		.key = resident->id.key,
		.entry = {
			.state = resident->id.state,
			.page_shift = __builtin_ctz(getpagesize()),
			.segment_count = 1,
			.cookie = object->number + 1,
			.segments = { { 0, ADDRESS_LIMIT, 0 } },
		},
	};
	struct deltac_inode *entry = &record.entry;

	if (object_runtime(residents->objects, object))
		entry->runtime = object->runtime;
	if (object->is_usable)
		inode_entry_set_segments(entry, &object->image, object->base);
	for (size_t i = 0; i < entry->segment_count; i++)
		if (!lies_within(entry->segments[i].address, entry->segments[i].size,
				 ADDRESS_LIMIT))
			return fail(err, DELTAC_TOO_LARGE, "its addresses are above 1 TiB");
	if (object->number >= FRAME_MAX_OBJECTS)
		return fail(err, DELTAC_TOO_LARGE, "the profile has met a million files");
	if (!load_table(residents, object, entry, err))
		return false;
	/* If the file has changed, no mapping will match the entry, which has its former state. */
	if (object->is_usable && object_open(residents->objects, object) && !object->is_restored &&
	    !inode_entry_confirm(&residents->probe, &object->file, &resident->id, err))
		return false;
	if (!inodes_put(maps_of(residents), &record, err))
		return false;
	resident->check = entry->check;
	return true;
}

void residents_admit(struct residents *residents, struct object *object)
{
	struct resident *resident = identify(residents, object);
	struct deltac_error err;

	/* A 32-bit process's vDSO is anonymous memory to the kernel's walk. */
	if (!resident || !resident->has_id || object->tried_loading ||
	    (!object->mapping.inode && !object->is_usable))
		return;
	object->tried_loading = true;
	resident->is_entered = enter(residents, object, resident, &err);
	if (!resident->is_entered)
		warn_about(residents->objects->target.compile.warn, object->path,
			   "its frames are unwound in user space: %s", err.cause);
}

void residents_follow(struct residents *residents, struct tracker *tracker)
{
	vec_each (process, &tracker->all) {
		if (!process->is_sampled || !process->has_changed)
			continue;
		process->has_changed = false;
		vec_each (region, &process->space.regions)
			if (region->object)
				residents_admit(residents, region->object);
	}
}

void residents_touch(struct residents *residents, uint32_t number)
{
	if (number < residents->all.len)
		residents->all.at[number].idle_sweeps = 0;
}

static void remove_entry(const struct residents *residents, struct object *object)
{
	struct resident *resident = &residents->all.at[object->number];

	inodes_remove(maps_of(residents), &resident->id.key, resident->check);
	resident->is_entered = object->tried_loading = false;
}

/* Pinned tables stay for others. A private one goes with the last copy of its file. */
static void unload_unused_tables(const struct residents *residents)
{
	struct registry *registry = &residents->loader->registry;
	scoped_free loaded_vec unused = { 0 };
	scoped_free u64_vec keys = { 0 };
	struct deltac_error ignored;

	if (*registry->pins.dir || !registry_relock(registry, &ignored))
		return;
	vec_each (object, &residents->objects->list)
		if ((*object)->loaded_key && !vec_push(&keys, (*object)->loaded_key))
			return;
	vec_sort(&keys, compare_u64);
	vec_each (file, &registry->files)
		if (!vec_find(&keys, &file->key, compare_u64) && !vec_push(&unused, *file))
			return;
	registry_unload(registry, &unused, &ignored);
}

static bool is_due(const void *context, uint32_t number)
{
	const struct residents *residents = context;

	return residents->all.at[number].idle_sweeps >= SWEEPS_UNTIL_RELEASED;
}

/* Counts another idle sweep for each open object that no tracked process maps. */
static void age(struct residents *residents, const struct tracker *tracker,
		const struct object *kept)
{
	vec_each (object, &residents->objects->list)
		residents->all.at[(*object)->number].idle_sweeps +=
			!(*object)->is_released && (*object)->mapping.inode && *object != kept;
	vec_each (process, &tracker->all)
		vec_each (region, &process->space.regions)
			if (region->object)
				residents_touch(residents, region->object->number);
}

bool residents_sweep(struct residents *residents, const struct tracker *tracker,
		     struct call_tree *tree, const struct object *kept, uint64_t now_ns)
{
	struct objects *objects = residents->objects;
	bool any_due = false;

	if (now_ns - residents->swept_ns < SWEEP_INTERVAL_NS)
		return true;
	residents->swept_ns = now_ns;
	objects_make_room(objects, NULL);
	if (!resident_at(residents, objects->list.len))
		return false;
	age(residents, tracker, kept);
	for (uint32_t i = 0; i < objects->list.len; i++) {
		if (residents->all.at[i].is_entered &&
		    residents->all.at[i].idle_sweeps >= SWEEPS_UNTIL_REMOVED)
			remove_entry(residents, objects->list.at[i]);
		any_due |= is_due(residents, i);
	}
	if (!any_due)
		return true;
	if (!call_tree_name_early(tree, is_due, residents))
		return false;
	for (uint32_t i = 0; i < objects->list.len; i++) {
		if (!is_due(residents, i))
			continue;
		object_release(objects, objects->list.at[i]);
		residents->all.at[i] = (struct resident){ 0 };
	}
	unload_unused_tables(residents);
	return true;
}
