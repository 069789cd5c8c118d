#include "profile/tracker.h"

#include <signal.h>

/* Time enough for its last samples to arrive. */
#define FORGET_AFTER_NS 500000000ULL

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
	*place = (struct tracked){ .pid = pid, .cookie = ++tracker->last_cookie };
	return place;
}

void tracker_learn(struct tracker *tracker, struct tracked *process, uint64_t stack_top)
{
	struct deltac_error ignored;
	struct process_start start;

	if (process->is_known)
		return;
	process->is_known =
		space_read(&process->space, tracker->objects, (pid_t)process->pid, &ignored) &&
		process_read_start((pid_t)process->pid, &start, &ignored) &&
		start.stack_top == stack_top;
	if (!process->is_known)
		process->space.regions.len = 0;
}

static void note_change(struct tracker *tracker, struct tracked *process, uint64_t start,
			uint64_t end)
{
	memmove(process->remaps + 1, process->remaps, (REMAPS_KEPT - 1) * sizeof(*process->remaps));
	process->remaps[0] = (struct remap){ { start, end }, process->cookie };
	process->cookie = ++tracker->last_cookie;
}

bool tracked_is_current(const struct tracked *process, uint32_t cookie, uint64_t address)
{
	if (cookie == process->cookie)
		return true;
	for (const struct remap *r = process->remaps; r < process->remaps + REMAPS_KEPT; r++) {
		if (address >= r->range.start && address < r->range.end)
			return false;
		if (r->old_cookie == cookie)
			return true;
	}
	return false;
}

static void start_afresh(struct tracker *tracker, struct tracked *process)
{
	note_change(tracker, process, 0, UINT64_MAX);
	process->space.regions.len = 0;
	process->is_known = true;
	process->exit_ns = 0;
	if (process->is_wanted)
		processes_remove(tracker->processes, (pid_t)process->pid);
}

static void apply_fork(struct tracker *tracker, const struct change *change)
{
	const struct tracked *found = tracker_get(tracker, change->parent);
	struct tracked parent = found ? *found : (struct tracked){ 0 };
	struct tracked *child = tracker_get(tracker, change->pid);

	if (!child)
		return;
	start_afresh(tracker, child);
	child->is_wanted = false;
	child->is_known =
		parent.is_known && vec_reserve(&child->space.regions, parent.space.regions.len);
	if (child->is_known)
		vec_each (region, &parent.space.regions)
			child->space.regions.at[child->space.regions.len++] = *region;
}

static void apply_map(struct tracker *tracker, struct tracked *process,
		      const struct mapping *mapping)
{
	struct object *object =
		mapping->path ? objects_get(tracker->objects, (pid_t)process->pid, mapping) : NULL;

	if (space_conflicts(&process->space, mapping, object))
		note_change(tracker, process, mapping->start, mapping->end);
	space_map(&process->space, mapping, object);
	process->is_dirty = true;
}

void tracker_apply(struct tracker *tracker, const struct change *change)
{
	struct tracked *process = tracker_get(tracker, change->pid);

	if (!process)
		return;
	if (change->type == CHANGE_FORK)
		apply_fork(tracker, change);
	else if (change->type == CHANGE_EXEC)
		start_afresh(tracker, process);
	else if (change->type == CHANGE_EXIT)
		process->exit_ns = change->time_ns;
	else if (process->is_known)
		apply_map(tracker, process, &change->mapping);
}

void tracker_load(struct tracker *tracker, const struct space *space)
{
	vec_each (region, &space->regions) {
		struct object *object = region->object;
		const struct blob *blob;
		struct deltac_error err;

		if (!object || object->tried_loading)
			continue;
		object->tried_loading = true;
		blob = object_rules(tracker->objects, object);
		if (blob && loader_load_blob(tracker->loader, blob, object->path, &err))
			object->loaded_key = file_key(&blob->info.identity.id);
		else if (blob)
			warn_about(tracker->objects->target.compile.warn, object->path,
				   "its frames are unwound in user space: %s", err.cause);
	}
}

static void register_process(struct tracker *tracker, const struct tracked *process)
{
	struct deltac_error ignored;

	tracker_load(tracker, &process->space);
	processes_put(tracker->processes, (pid_t)process->pid, &process->space, process->cookie,
		      &ignored);
}

void tracker_sync(struct tracker *tracker, uint64_t now_ns)
{
	size_t kept = 0;

	vec_each (process, &tracker->all) {
		if (process->exit_ns && now_ns - process->exit_ns > FORGET_AFTER_NS) {
			if (kill((pid_t)process->pid, 0) != 0 && errno == ESRCH) {
				processes_remove(tracker->processes, (pid_t)process->pid);
				space_free(&process->space);
				continue;
			}
			process->exit_ns = now_ns;
		}
		if (process->is_dirty && process->is_wanted && process->is_known)
			register_process(tracker, process);
		process->is_dirty = false;
		tracker->all.at[kept++] = *process;
	}
	tracker->all.len = kept;
}
