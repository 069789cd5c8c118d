/* Runs deltac/interpreter.h over a walker's memory, after its native walk. */
#include "process/script.h"

#include <deltac/interpreter.h>

/* NULL for a frame that is in no interpreter. */
static const struct deltac_runtime *runtime_at(const struct space *space, struct objects *objects,
					       uint64_t frame, uint64_t *bias)
{
	const struct region *region = space_find(space, frame_site(frame));

	if (!region || !region->object)
		return NULL;
	*bias = region->bias;
	return object_runtime(objects, region->object);
}

bool script_may_run(const struct space *space, struct objects *objects, const u64_vec *natives)
{
	uint64_t bias;

	vec_each (frame, natives)
		if (runtime_at(space, objects, *frame, &bias))
			return true;
	return false;
}

bool script_read(struct walker *walker, const u64_vec *natives, uint64_t thread_pointer,
		 size_t max_frames, script_frame_vec *frames, struct script_names *names)
{
	const struct deltac_runtime *tried = NULL;
	struct deltac_script s = { 0 };

	for (size_t i = 0; i < natives->len && !s.frame; i++) {
		uint64_t bias;
		const struct deltac_runtime *runtime =
			runtime_at(walker->space, walker->objects, natives->at[i], &bias);

		if (!runtime || runtime == tried)
			continue;
		tried = runtime;
		s.runtime = *runtime;
		s.bias = bias;
		deltac_script_begin(&walker->walk, &s, thread_pointer);
	}
	for (size_t i = 0; s.frame && i < max_frames; i++) {
		uint64_t anchor = s.anchor;

		if (deltac_script_next(&walker->walk, &s) &&
		    !(script_names_add(names, deltac_script_site(&s), &s.name, s.line) &&
		      vec_push(frames, (struct script_frame){ deltac_script_site(&s), anchor, 0 })))
			return false;
	}
	return true;
}

void script_place(const struct walker *walker, const u64_vec *natives, script_frame_vec *frames)
{
	static const struct deltac_runtime no_loops;
	const uint64_t *sps = walker->sps->at;
	size_t next = 0;

	for (size_t i = 0; i < natives->len && i + 1 < walker->sps->len && next < frames->len;
	     i++) {
		uint64_t anchor = frames->at[next].anchor, bias = 0;
		const struct deltac_runtime *runtime =
			runtime_at(walker->space, walker->objects, natives->at[i], &bias);

		if (deltac_runs_group(runtime ?: &no_loops, anchor,
				      frame_site(natives->at[i]) - bias, sps[i], sps[i + 1]))
			while (next < frames->len && frames->at[next].anchor == anchor)
				frames->at[next++].native = i;
	}
	while (next < frames->len)
		frames->at[next++].native = natives->len;
}
