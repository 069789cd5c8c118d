#include "process/space.h"

void space_free(struct space *space)
{
	vec_free(&space->regions);
}

static struct region region_for(const struct mapping *mapping, struct object *object)
{
	struct region region = { mapping->start, mapping->end, 0, object };

	if (object && !object->is_usable)
		region.bias = mapping->start - mapping->file_off;
	else if (object && !mapping_bias(mapping, &object->image, &region.bias))
		region.object = NULL;
	return region;
}

bool space_map(struct space *space, const struct mapping *mapping, struct object *object)
{
	struct region added = region_for(mapping, object), parts[3];
	size_t end = vec_count_up_to(&space->regions, added.end - 1), first = end, count = 0;
	struct region *all;

	if (!vec_reserve(&space->regions, 2))
		return false;
	all = space->regions.at;
	while (first && all[first - 1].end > added.start)
		first--;
	if (first < end && all[first].start < added.start) {
		parts[count] = all[first];
		parts[count++].end = added.start;
	}
	parts[count++] = added;
	if (first < end && all[end - 1].end > added.end) {
		parts[count] = all[end - 1];
		parts[count++].start = added.end;
	}
	memmove(all + first + count, all + end, (space->regions.len - end) * sizeof(*all));
	memcpy(all + first, parts, count * sizeof(*all));
	space->regions.len += count - (end - first);
	return true;
}

bool space_conflicts(const struct space *space, const struct mapping *mapping,
		     const struct object *object)
{
	struct region added = region_for(mapping, (struct object *)object);

	for (size_t i = vec_count_up_to(&space->regions, added.end - 1);
	     i-- && space->regions.at[i].end > added.start;)
		if (space->regions.at[i].object != added.object ||
		    space->regions.at[i].bias != added.bias)
			return true;
	return false;
}

bool space_read(struct space *space, struct objects *objects, pid_t pid, struct deltac_error *err)
{
	scoped(process_free) struct process process = { 0 };

	space->regions.len = 0;
	if (!process_read(&process, pid, err))
		return false;
	space->pid = process.pid;
	vec_each (mapping, &process.mappings) {
		struct object *object = objects_get(objects, pid, mapping);

		if (!object || !space_map(space, mapping, object))
			return fail_memory(err);
	}
	vec_each (range, &process.anonymous)
		if (!space_map(space, &(struct mapping){ .start = range->start, .end = range->end },
			       NULL))
			return fail_memory(err);
	return true;
}

const struct region *space_find(const struct space *space, uint64_t address)
{
	size_t before = vec_count_up_to(&space->regions, address);

	return before && address < space->regions.at[before - 1].end
		       ? &space->regions.at[before - 1]
		       : NULL;
}

struct place space_place(const struct space *space, const struct objects *objects, uint64_t address)
{
	const struct region *region = space_find(space, address);
	struct place place = { .vaddr = address };

	if (region && region->object) {
		place.object = region->object;
		place.vaddr -= region->bias;
		place.symbol = symbols_at(object_symbols(objects, place.object), place.vaddr);
	}
	return place;
}
