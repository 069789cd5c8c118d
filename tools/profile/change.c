/* Parses side-band records. Each ends with its time, as PERF_SAMPLE_TIME and sample_id_all ask. */
#include "profile/change.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/cursor.h"
#include "profile/records.h"

static void parse_mapping(struct cursor *c, struct change *change)
{
	struct mapping *mapping = &change->mapping;
	uint32_t major;

	change->type = CHANGE_MAP;
	cursor_u32(c);
	mapping->start = cursor_u64(c);
	mapping->end = mapping->start + cursor_u64(c);
	mapping->file_off = cursor_u64(c);
	major = cursor_u32(c);
	mapping->device = makedev(major, cursor_u32(c));
	mapping->inode = cursor_u64(c);
	cursor_take(c, 12);
	mapping->is_shared = cursor_u32(c) & MAP_SHARED;
	if (!mapping_set_name(mapping, cursor_string(c)))
		change->type = CHANGE_LOST;
}

bool change_parse(const struct perf_event_header *header, const uint64_t *members,
		  struct change *change)
{
	struct cursor c = cursor_over(header + 1, header->size - sizeof(*header));
	struct cursor time = cursor_from(c, cursor_left(&c) - 8);

	*change = (struct change){ .time_ns = cursor_u64(&time), .pid = (pid_t)cursor_u32(&c) };
	if (members && header->type != PERF_RECORD_LOST &&
	    !(members[(uint32_t)change->pid / 64 % MEMBER_WORDS] >> (change->pid & 63) & 1))
		return false;
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		parse_mapping(&c, change);
		return true;
	case PERF_RECORD_COMM:
		change->type = CHANGE_EXEC;
		cursor_u32(&c);
		snprintf(change->command, sizeof(change->command), "%s", cursor_string(&c));
		return header->misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_FORK:
		change->type = CHANGE_FORK;
		change->parent = (pid_t)cursor_u32(&c);
		return true;
	case PERF_RECORD_EXIT:
		change->type = CHANGE_EXIT;
		cursor_u32(&c);
		change->tid = (pid_t)cursor_u32(&c);
		return true;
	case PERF_RECORD_LOST:
		change->type = CHANGE_LOST;
		cursor_u32(&c);
		change->lost = cursor_u64(&c);
		return true;
	default:
		return false;
	}
}
