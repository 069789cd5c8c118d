/* Turns VMAs into regions, each with its object and load bias. */
#include "process/space.h"

#include "process/copies.h"
#include "process/overwritten.h"

void space_free(struct space *space)
{
	vec_free(&space->regions);
}

bool space_put(struct space *space, struct region added)
{
	struct region parts[3];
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

/* The mapping with its offset in the object's own terms. */
static struct mapping within(const struct object *object, struct mapping mapping)
{
	mapping.file_off -= object ? object->base : 0;
	return mapping;
}

/*
 * Two segments can share a page of the file, and then their VMAs have the same offset.
 * So the first gives the VMA its bias, and each other one does so for its own bytes.
 */
bool space_map(struct space *space, const struct mapping *vma, struct object *object)
{
	const struct mapping own = within(object, *vma), *mapping = &own;
	struct region region = { mapping->start, mapping->end,
				 .is_probe_page = mapping->is_probe_page };

	if (object && !object->is_usable) {
		region.object = object;
		region.bias = mapping->start - mapping->file_off;
	}
	if (!object || !object->is_usable)
		return space_put(space, region);
	for (size_t i = 0; i < object->image.segment_count; i++) {
		const Elf64_Phdr *segment = &object->image.segments[i];

		if (!segment_is_code(segment) || !mapping_overlaps(mapping, segment))
			continue;
		region.bias = mapping_bias(mapping, segment);
		if (region.object) {
			region.start = MAX(mapping->start, segment->p_vaddr + region.bias);
			region.end = MIN(mapping->end,
					 segment->p_vaddr + segment->p_filesz + region.bias);
		}
		region.object = object;
		if (region.start < region.end && !space_put(space, region))
			return false;
	}
	return region.object || space_put(space, region);
}

bool read_memory_file(void *context, uint64_t address, void *to, size_t size)
{
	return pread(*(const int *)context, to, size, (off_t)address) == (ssize_t)size;
}

/* For a VMA that holds no program: it may be a copy of the text of the file that follows it. */
static bool look_for_copy(struct space *space, struct objects *objects,
			  const struct process *process, const struct mapping *mapping)
{
	size_t next = vec_count_up_to(&process->followers, mapping->start);
	scoped_fd int memory = -1;
	struct object *object;

	if (next == process->followers.len)
		return true;
	object = objects_get(objects, process->tid, &process->followers.at[next]);
	if (!object)
		return false;
	if (object->is_usable)
		memory = process_open_memory(process->tid);
	return memory < 0 || copies_find(space, mapping, &process->followers.at[next], object,
					 read_memory_file, &memory);
}

static struct object *object_behind(struct objects *objects, pid_t tid,
				    const struct mapping *mapping)
{
	return objects_get_embedded(objects, objects_get(objects, tid, mapping), tid, mapping);
}

bool space_read(struct space *space, struct objects *objects, pid_t pid, struct deltac_error *err)
{
	scoped(process_free) struct process process = { 0 };

	space->regions.len = 0;
	if (!process_read(&process, pid, err))
		return false;
	space->pid = process.pid;
	vec_each (mapping, &process.mappings) {
		struct object *object =
			mapping->path ? object_behind(objects, process.tid, mapping) : NULL;

		if ((mapping->path && !object) || !space_map(space, mapping, object) ||
		    (!(object && object->is_usable) &&
		     !look_for_copy(space, objects, &process, mapping)))
			return fail_memory(err);
	}
	return space_check_live(space, objects, &process) || fail_memory(err);
}

const struct region *space_find(const struct space *space, uint64_t address)
{
	size_t before = vec_count_up_to(&space->regions, address);

	return before && address < space->regions.at[before - 1].end
		       ? &space->regions.at[before - 1]
		       : NULL;
}

struct place space_locate(const struct space *space, uint64_t address)
{
	const struct region *region = space_find(space, address);

	return region && region->object ? (struct place){ region->object, address - region->bias }
					: (struct place){ .vaddr = address };
}
