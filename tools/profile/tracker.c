/* Applies forks, execs, mappings and exits to a sorted list of address spaces. */
#include "profile/tracker.h"

#include <signal.h>

#include "process/overwritten.h"

/* Time enough for its last samples to arrive. */
#define FORGET_AFTER_NS 500000000ULL
/* A file's times may lag by one tick of the kernel's clock. */
#define TICK_NS 10000000ULL

void tracker_free(struct tracker *tracker)
{
	vec_each (process, &tracker->all)
		space_free(&process->space);
	vec_free(&tracker->all);
}

struct tracked *tracker_get(struct tracker *tracker, pid_t pid)
{
	size_t at = vec_count_up_to(&tracker->all, pid);
	struct tracked *place;

	if (at && tracker->all.at[at - 1].pid == (uint64_t)pid)
		return &tracker->all.at[at - 1];
	if (!vec_reserve(&tracker->all, 1))
		return NULL;
	place = tracker->all.at + at;
	memmove(place + 1, place, (tracker->all.len++ - at) * sizeof(*place));
	*place = (struct tracked){ .pid = pid };
	return place;
}

void tracked_forget(struct tracked *process)
{
	process->space.regions.len = 0;
	process->is_known = process->is_doubtful = false;
	process->read_ns = process->hint_hash = 0;
}

bool tracked_has_jit(const struct tracked *process)
{
	/* The legacy vsyscall page lies in the kernel's half. */
	vec_each (region, &process->space.regions)
		if (region_is_generated(region) && deltac_may_be_code(region->start))
			return true;
	return false;
}

static bool read_space(struct tracker *tracker, struct tracked *process, struct deltac_error *err)
{
	process->is_known = space_read(&process->space, tracker->objects, (pid_t)process->pid, err);
	process->has_changed = process->needs_hint = true;
	return process->is_known;
}

bool tracker_read(struct tracker *tracker, struct tracked *process, struct deltac_error *err)
{
	tracked_forget(process);
	process->is_followed = process->is_sampled = true;
	return read_space(tracker, process, err);
}

void tracker_meet(struct tracker *tracker, struct tracked *process)
{
	if (process->is_known || process->read_ns)
		return;
	process->read_ns = clock_ns(CLOCK_MONOTONIC);
	read_space(tracker, process, &(struct deltac_error){ 0 });
}

/* Is `object` the region's file at a later time? Truncation changes the size before the ctime. */
static bool is_later_version(const struct region *region, const struct object *object)
{
	const struct object *known = region->object;

	return known && known != object && (known->is_usable || known->is_former) &&
	       is_same_inode(&known->status, &object->status) &&
	       timespec_ns(known->status.st_ctim) <= timespec_ns(object->status.st_ctim);
}

/*
 * Did the process map other bytes than those of the file's later version? With no new record, the
 * mapping is the one that we know. `fresh` is what /proc shows there, or NULL.
 */
static bool maps_other_bytes(struct tracker *tracker, const struct region *known,
			     struct object *later, const struct region *fresh)
{
	if (known->is_overwritten || !later->is_usable)
		return true;
	return known->object->has_identity
		       ? !object_has_bytes_of(tracker->objects, later, known->object)
		       : fresh && fresh->is_overwritten;
}

/* What was known of a mapping counts for more than what /proc can show after a write. */
static bool carry_over(struct tracker *tracker, const struct space *old, struct space *fresh)
{
	vec_each (region, &fresh->regions) {
		const struct region *known = space_find(old, region->start);

		if (!known || !known->object || !region->object)
			continue;
		if (region->is_overwritten && region->object == known->object->former) {
			region->object = known->object;
			region->is_overwritten = false;
		}
		if (region->object->was_opened && is_later_version(known, region->object) &&
		    maps_other_bytes(tracker, known, region->object, region) &&
		    !region_mark_overwritten(region, tracker->objects))
			return false;
	}
	return true;
}

static struct object *update_region(struct tracker *tracker, struct tracked *process,
				    struct region *region, struct object *later)
{
	const struct mapping vma = { region->start, region->end,
				     .file_off = region->start - region->bias };
	scoped(space_free) struct space fresh = { 0 };
	struct deltac_error ignored;

	if (!region->is_overwritten && !region->object->has_identity)
		space_read(&fresh, tracker->objects, (pid_t)process->pid, &ignored);
	if (maps_other_bytes(tracker, region, later, space_find(&fresh, region->start))) {
		region->object = later;
		region_mark_overwritten(region, tracker->objects);
		return region->object;
	}
	/* The region of a former object has the bias of file offsets. */
	if (!region->object->is_former)
		region->object = later;
	else if (!space_map(&process->space, &vma, later))
		tracked_forget(process);
	return later;
}

struct object *tracker_object_mapped(struct tracker *tracker, struct tracked *process,
				     struct object *object)
{
	struct region *outdated = NULL;

	if (!process->since_ns)
		process->since_ns = process_mapped_since_ns((pid_t)process->pid);
	if (timespec_ns(object->status.st_ctim) < process->since_ns || !object->is_usable ||
	    !object->mapping.inode)
		return object;
	vec_each (region, &process->space.regions) {
		if (region->object == object)
			return object;
		if (is_later_version(region, object))
			outdated = region;
	}
	return outdated ? update_region(tracker, process, outdated, object) : object;
}

void tracker_learn(struct tracker *tracker, struct tracked *process, uint64_t time_ns,
		   uint64_t stack_top)
{
	scoped(space_free) struct space space = { 0 };
	struct deltac_error ignored;
	struct process_start start;
	struct space old;

	if ((process->is_known && !process->is_doubtful) || process->read_ns > time_ns)
		return;
	process->read_ns = clock_ns(CLOCK_MONOTONIC);
	if (!space_read(&space, tracker->objects, (pid_t)process->pid, &ignored) ||
	    !process_read_start((pid_t)process->pid, &start, &ignored) ||
	    start.stack_top != stack_top || !carry_over(tracker, &process->space, &space))
		return;
	old = process->space;
	process->space = space;
	space = old;
	process->is_known = process->has_changed = process->needs_hint = true;
	process->is_doubtful = false;
}

static void start_afresh(struct tracked *process)
{
	tracked_forget(process);
	process->is_known = process->is_followed = true;
	process->exit_ns = process->since_ns = 0;
}

static void apply_fork(struct tracker *tracker, const struct change *change)
{
	size_t at = vec_count_up_to(&tracker->all, change->parent);
	struct tracked parent = at ? tracker->all.at[at - 1] : (struct tracked){ 0 };
	struct tracked *child = tracker_get(tracker, change->pid);

	if (!child)
		return;
	start_afresh(child);
	child->is_sampled = false;
	child->is_doubtful = parent.is_doubtful;
	child->since_ns = parent.pid == (uint64_t)change->parent ? parent.since_ns : 0;
	child->is_known = parent.pid == (uint64_t)change->parent && parent.is_known &&
			  vec_reserve(&child->space.regions, parent.space.regions.len);
	if (child->is_known)
		vec_each (region, &parent.space.regions)
			child->space.regions.at[child->space.regions.len++] = *region;
}

static uint64_t to_real_time(uint64_t monotonic_ns)
{
	uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - monotonic_ns;

	return clock_ns(CLOCK_REALTIME) - age_ns;
}

/* A record is read some time after the mapping was made, and the file may be another by then. */
static bool was_written_since(const struct object *object, uint64_t time_ns)
{
	uint64_t changed_ns = timespec_ns(object->file.stat.st_ctim);

	return object->file.stat.st_nlink && changed_ns > to_real_time(time_ns) &&
	       changed_ns <= clock_ns(CLOCK_REALTIME);
}

static void apply_map(struct tracker *tracker, struct tracked *process, const struct change *change)
{
	const struct mapping *mapping = &change->mapping;
	const struct region *former = space_find(&process->space, mapping->start);
	struct object *object =
		mapping->path ? objects_get(tracker->objects, (pid_t)process->pid, mapping) : NULL;

	object = objects_get_embedded(tracker->objects, object, (pid_t)process->pid, mapping);
	if (object && mapping->inode && was_written_since(object, change->time_ns)) {
		/* A JIT compiler writes to its files all the time. cp leaves one empty at first. */
		object = object_is_generated(object) && object->status.st_size
				 ? NULL
				 : objects_get_former(tracker->objects, object);
		process->is_doubtful = true;
	}
	/* What replaces a program's text may be a copy of it. */
	process->is_doubtful |= former && former->object && former->object->is_usable &&
				!(object && object->is_usable);
	process->has_changed = process->needs_hint = true;
	if (!space_map(&process->space, mapping, object))
		tracked_forget(process);
}

void tracker_apply(struct tracker *tracker, const struct change *change)
{
	struct tracked *process;

	if (change->type == CHANGE_LOST) {
		vec_each (any, &tracker->all) {
			tracked_forget(any);
			any->exit_ns = change->time_ns;
		}
	} else if (change->type == CHANGE_FORK) {
		apply_fork(tracker, change);
	} else if (!(process = tracker_get(tracker, change->pid))) {
		return;
	} else if (change->type == CHANGE_EXEC) {
		start_afresh(process);
		process->since_ns = to_real_time(change->time_ns) - TICK_NS;
	} else if (change->type == CHANGE_EXIT) {
		process->exit_ns = change->time_ns;
	} else if (process->is_known) {
		apply_map(tracker, process, change);
	}
}

void tracker_prune(struct tracker *tracker, uint64_t now_ns)
{
	size_t kept = 0;

	vec_each (process, &tracker->all) {
		if (process->exit_ns && now_ns - process->exit_ns > FORGET_AFTER_NS) {
			if (kill((pid_t)process->pid, 0) != 0 && errno == ESRCH) {
				space_free(&process->space);
				continue;
			}
			process->exit_ns = now_ns;
		}
		tracker->all.at[kept++] = *process;
	}
	tracker->all.len = kept;
}
