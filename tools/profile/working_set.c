/* Loads objects' tables, enters their inodes, and takes both away again. */
#include "profile/working_set.h"

#include "profile/records.h"

#define SWEEP_INTERVAL_NS NS_PER_SECOND
/* The entry goes a sweep before the object, so that samples on their way can still be named. */
#define SWEEPS_UNTIL_REMOVED 2
#define LINGERING_SWEEPS 12
/* An object keeps its container's mounts alive, so it does not serve later containers for good. */
#define MAX_SHARING_NS (60 * NS_PER_SECOND)

#define ADDRESS_LIMIT ((1ULL << FRAME_ADDRESS_BITS) - 1)

void working_set_free(struct working_set *set)
{
	inode_probe_close(&set->probe);
	vec_free(&set->all);
}

static struct inode_maps maps_of(const struct working_set *set)
{
	return (struct inode_maps){ .entries = set->inodes };
}

/* NULL without memory. */
static struct member *member_at(struct working_set *set, uint32_t number)
{
	while (set->all.len <= number)
		if (!vec_push(&set->all, (struct member){ 0 }))
			return NULL;
	return &set->all.at[number];
}

/* With the object's inode, if the kernel can tell it. The vDSO's is all zeros. */
static struct member *identify(struct working_set *set, struct object *object)
{
	struct member *member = member_at(set, object->number);
	struct deltac_error ignored;

	if (!member || member->tried_probe)
		return member;
	member->tried_probe = true;
	member->identified_ns = clock_ns(CLOCK_MONOTONIC);
	member->has_id = !object->mapping.inode ||
			 (object_open(set->objects, object) && !object->is_restored &&
			  inode_entry_identify(&set->probe, &object->file,
					       object_page_offset(object), &member->id, &ignored));
	/* Until it has this entry, the kernel reports every subvolume as 0. */
	inode_entry_put_btrfs(maps_of(set), &set->probe.btrfs, &ignored);
	return member;
}

bool working_set_confirm(struct working_set *set, const struct region *region,
			 const struct inode_id *seen)
{
	struct member *member;
	struct inode_id id = *seen;

	if (!region || region->is_copy)
		return region;
	if (!region->object || (!id.key.device && id.key.inode == ANONYMOUS_INODE))
		return !region->object;
	/* It has no rules to be mistaken in. */
	if (region->object->is_former)
		return true;
	member = identify(set, region->object);
	if (!member)
		return false;
	/* A file that cannot be opened has no rules to be mistaken in. */
	if (!region->object->was_opened && id.key.inode == region->object->mapping.inode) {
		member->id = id;
		member->id.key.page_offset = 0;
		member->has_id = true;
	}
	/* A JIT writes to its shared memory all the time. */
	if (object_is_anonymous(region->object))
		return id.key.inode == region->object->mapping.inode;
	return member->has_id && inode_id_is_unchanged(&member->id, &id);
}

static struct object *find_twin(struct working_set *set, struct object *object)
{
	const struct member *own = identify(set, object);

	if (!own || !own->has_id)
		return NULL;
	vec_each (member, &set->all) {
		struct object *other;

		if (!member->is_entered || !inode_id_is_unchanged(&member->id, &own->id))
			continue;
		other = set->objects->list.at[member - set->all.at];
		if (other->has_identity && !other->is_lost &&
		    (!other->file.in_container ||
		     own->identified_ns < member->identified_ns + MAX_SHARING_NS))
			return other;
	}
	return NULL;
}

void working_set_share(struct working_set *set, struct space *space)
{
	vec_each (region, &space->regions)
		if (region->object && region->object->is_on_overlay && region->object->is_usable &&
		    !region->object->tried_rules)
			region->object = find_twin(set, region->object) ?: region->object;
}

static bool load_table(struct working_set *set, struct object *object, struct deltac_inode *entry,
		       struct deltac_error *err)
{
	const struct blob *blob = object_rules(set->objects, object);

	if (!blob)
		return true;
	if (!loader_load_blob(set->loader, blob, object->path, err))
		return false;
	entry->file = object->loaded_key = file_key(&blob->info.identity.id);
	entry->digest = blob->info.identity.digest;
	entry->code_digest = identity_code_digests(&blob->info.identity);
	entry->flags = blob->table.rows ? DELTAC_INODE_HAS_TABLE : 0;
	return true;
}

/* All of an entry but its table and its cookie. */
static struct inode_record record_of(struct working_set *set, struct object *object,
				     const struct member *member)
{
	/* The addresses of a file that is no program are its offsets. */
	struct inode_record record = {
		.key = member->id.key,
		.entry = {
			.state = member->id.state,
			.page_shift = __builtin_ctz(getpagesize()),
			.segment_count = 1,
			.segments = { { 0, ADDRESS_LIMIT, 0 } },
		},
	};

	if (object_runtime(set->objects, object))
		record.entry.runtime = object->runtime;
	if (object->is_usable)
		inode_entry_set_segments(&record.entry, &object->image, object->base);
	return record;
}

static bool enter(struct working_set *set, struct object *object, struct member *member,
		  struct deltac_error *err)
{
	struct inode_record record = record_of(set, object, member);
	struct deltac_inode *entry = &record.entry;

	entry->cookie = object->number + 1;
	for (size_t i = 0; i < entry->segment_count; i++)
		if (!lies_within(entry->segments[i].address, entry->segments[i].size,
				 ADDRESS_LIMIT))
			return fail(err, DELTAC_TOO_LARGE, "its addresses are above 1 TiB");
	if (object->number >= FRAME_MAX_OBJECTS)
		return fail(err, DELTAC_TOO_LARGE, "the profile has met a million files");
	if (!load_table(set, object, entry, err))
		return false;
	/* If the file has changed, no mapping will match the entry, which has its former state. */
	if (object->is_usable && object_open(set->objects, object) && !object->is_restored &&
	    !inode_entry_confirm(&set->probe, &object->file, &member->id, err))
		return false;
	if (!inodes_put(maps_of(set), &record, err))
		return false;
	member->check = entry->check;
	return true;
}

void working_set_admit(struct working_set *set, struct object *object)
{
	struct member *member = identify(set, object);
	struct deltac_error err;

	/* A 32-bit process's vDSO is anonymous memory to the kernel's walk. */
	if (!member || !member->has_id || object->tried_loading ||
	    (!object->mapping.inode && !object->is_usable))
		return;
	object->tried_loading = true;
	if (enter(set, object, member, &err))
		member->is_entered = true;
	else
		warn_about(set->objects->target.compile.warn, object->path,
			   "its frames are unwound in user space: %s", err.cause);
}

/*
 * A runtime's frames cannot be read later, as native ones can from a copy of the stack. So its
 * descriptor is entered at once, before any table is built. Without a cookie, walks in the file are
 * still handed over.
 */
static void announce_runtime(struct working_set *set, struct object *object)
{
	struct member *member;
	struct inode_record record;

	if (!object_runtime(set->objects, object) || object->runtime.root.end ||
	    object->tried_loading || !(member = identify(set, object)) || !member->has_id ||
	    member->is_entered)
		return;
	record = record_of(set, object, member);
	/* Only user space will see all the loops, so it matches them with their frames. */
	memset(record.entry.runtime.loops, 0, sizeof(record.entry.runtime.loops));
	member->is_entered = inodes_put(maps_of(set), &record, &(struct deltac_error){ 0 });
	member->check = record.entry.check;
}

static void announce_runtimes(struct working_set *set, struct tracker *tracker)
{
	vec_each (process, &tracker->all) {
		if (!process->has_changed)
			continue;
		working_set_share(set, &process->space);
		vec_each (region, &process->space.regions)
			if (region->object)
				announce_runtime(set, region->object);
	}
}

void working_set_follow(struct working_set *set, struct tracker *tracker)
{
	announce_runtimes(set, tracker);
	vec_each (process, &tracker->all) {
		if (!process->has_changed)
			continue;
		process->has_changed = false;
		vec_each (region, &process->space.regions)
			if (region->object && process->is_sampled)
				working_set_admit(set, region->object);
	}
}

void working_set_touch(struct working_set *set, uint32_t number)
{
	if (number < set->all.len)
		set->all.at[number].idle_sweeps = 0;
}

static void remove_entry(const struct working_set *set, struct object *object)
{
	struct member *member = &set->all.at[object->number];

	inodes_remove(maps_of(set), &member->id.key, member->check);
	member->is_entered = object->tried_loading = false;
	member->idle_sweeps = SWEEPS_UNTIL_REMOVED;
}

/* Pinned tables stay for others. A private one goes with the last copy of its file. */
static void unload_unused_tables(const struct working_set *set)
{
	struct registry *registry = &set->loader->registry;
	scoped_free loaded_vec unused = { 0 };
	scoped_free u64_vec keys = { 0 };
	struct deltac_error ignored;

	if (*registry->pins.dir || !registry_relock(registry, &ignored))
		return;
	vec_each (object, &set->objects->list)
		if ((*object)->loaded_key && !vec_push(&keys, (*object)->loaded_key))
			return;
	vec_sort(&keys, compare_u64);
	vec_each (file, &registry->files)
		if (!vec_find(&keys, &file->key, compare_u64) && !vec_push(&unused, *file))
			return;
	registry_unload(registry, &unused, &ignored);
}

/* For an idle object: will the next build or container probably want it? */
static bool lingers(const struct working_set *set, uint32_t number)
{
	struct stat status;

	return set->lingers && set->all.at[number].idle_sweeps < LINGERING_SWEEPS &&
	       fstat(set->objects->list.at[number]->file.fd, &status) == 0 && status.st_nlink;
}

static bool is_due(const struct working_set *set, uint32_t number)
{
	return !set->all.at[number].is_entered &&
	       set->all.at[number].idle_sweeps > SWEEPS_UNTIL_REMOVED;
}

/* Counts another idle sweep for each open object that no tracked process maps. */
static void age(struct working_set *set, const struct tracker *tracker, const struct object *kept)
{
	vec_each (object, &set->objects->list)
		set->all.at[(*object)->number].idle_sweeps +=
			!(*object)->is_released &&
			((*object)->mapping.inode || (*object)->is_former) && *object != kept;
	vec_each (object, &set->objects->list)
		if ((*object)->former)
			working_set_touch(set, (*object)->former->number);
	vec_each (process, &tracker->all)
		vec_each (region, &process->space.regions)
			if (region->object)
				working_set_touch(set, region->object->number);
}

static bool is_in_due_object(const void *context, const struct site *site)
{
	const struct working_set *set = context;

	return !site->jit && site->object < set->objects->list.len && is_due(set, site->object);
}

bool working_set_sweep(struct working_set *set, const struct tracker *tracker,
		       struct call_tree *tree, const struct object *kept, uint64_t now_ns)
{
	struct objects *objects = set->objects;
	bool any_due = false;

	if (now_ns - set->swept_ns < SWEEP_INTERVAL_NS)
		return true;
	set->swept_ns = now_ns;
	objects_make_room(objects, NULL);
	if (!member_at(set, objects->list.len))
		return false;
	age(set, tracker, kept);
	for (uint32_t i = 0; i < objects->list.len; i++) {
		if (set->all.at[i].is_entered &&
		    set->all.at[i].idle_sweeps >= SWEEPS_UNTIL_REMOVED && !lingers(set, i))
			remove_entry(set, objects->list.at[i]);
		any_due |= is_due(set, i);
	}
	if (!any_due)
		return true;
	if (!call_tree_name_early(tree, is_in_due_object, set))
		return false;
	for (uint32_t i = 0; i < objects->list.len; i++) {
		if (!is_due(set, i))
			continue;
		object_release(objects, objects->list.at[i]);
		set->all.at[i] = (struct member){ 0 };
	}
	unload_unused_tables(set);
	return true;
}
