/* Each generation is a set of frames' names, in which a cgroup's path is kept as a frame's source.
 */
#include "profile/sent_names.h"

#include <bpf/bpf.h>

#include "base/file.h"

/* The program raises the epoch too, by 1. A step that races with its own must still give a new
 * value. */
#define EPOCH_STEP (1U << 20)

void sent_names_free(struct sent_names *names)
{
	frame_names_free(&names->current);
	frame_names_free(&names->previous);
}

bool sent_names_take(struct sent_names *names, const void *record)
{
	const struct cgroup_record *cgroup = record;
	const struct name_record *named = record;
	scoped_free char *path = NULL;

	if (named->type == RECORD_NAME)
		return frame_names_add(&names->current, named->frame, &named->name, named->line);
	path = path_join_upwards(cgroup->names, cgroup->size);
	return path && frame_names_put(&names->current, cgroup->key,
				       (struct source_frame){ .function = "",
							      .source = *path ? path : "/" });
}

struct source_frame sent_names_find(const struct sent_names *names, uint64_t key)
{
	const struct source_frame *found = frame_names_get(&names->current, key);

	return found ? *found : frame_names_find(&names->previous, key);
}

const char *sent_names_cgroup(const struct sent_names *names, uint64_t key)
{
	const struct source_frame *found =
		frame_names_get(&names->current, key) ?: frame_names_get(&names->previous, key);

	return found ? found->source : NULL;
}

void sent_names_age(struct sent_names *names, int epoch_fd)
{
	const uint32_t zero = 0;
	uint64_t epoch;

	if (bpf_map_lookup_elem(epoch_fd, &zero, &epoch) != 0 ||
	    bpf_map_update_elem(epoch_fd, &zero, &(uint64_t){ epoch + EPOCH_STEP }, BPF_ANY) != 0)
		return;
	frame_names_free(&names->previous);
	names->previous = names->current;
	names->current = (struct frame_names){ 0 };
}

bool sent_names_keep(struct sent_names *names, uint64_t key)
{
	const struct source_frame *found = frame_names_get(&names->previous, key);

	return !found || frame_names_put(&names->current, key, *found);
}
