/* Unpacks the frames that the kernel has found, and finds the rest in the copy of the stack. */
#include "profile/sample_sites.h"

#include "tracing/tracee.h"

/* What a walk that was handed over reads from. */
struct finishing {
	struct pending *pending;
	const struct space *space;
	struct jits *jits;
	struct tracee_memory memory;
};

static struct site unpack_frame(uint64_t frame)
{
	struct site site = { .vaddr = frame_site(frame),
			     .object = IN_NO_FILE,
			     .is_guess = !!(frame & DELTAC_FRAME_GUESS) };

	if (frame & DELTAC_FRAME_INTERPRETED)
		return (struct site){ .vaddr = frame, .object = IN_SCRIPT };
	if (frame & FRAME_IN_OBJECT) {
		site.object = (site.vaddr >> FRAME_ADDRESS_BITS) % FRAME_MAX_OBJECTS;
		site.vaddr %= 1ULL << FRAME_ADDRESS_BITS;
	}
	return site;
}

static bool unpack_frames(const struct sample_header *header, site_vec *sites,
			  script_frame_vec *unplaced)
{
	const uint64_t *body = (const uint64_t *)(header + 1);
	uint64_t anchor = 0;

	for (size_t i = 0; i < header->depth; i++) {
		if ((body[i] & FRAME_ANCHOR) == FRAME_ANCHOR)
			anchor = deltac_frame_address(body[i]);
		else if (!(anchor ? vec_push(unplaced, (struct script_frame){ body[i], anchor, 0 })
				  : vec_push(sites, unpack_frame(body[i]))))
			return false;
	}
	return true;
}

bool sites_of_walk(site_vec *sites, const struct space *space, const u64_vec *frames,
		   const script_frame_vec *script)
{
	size_t next = 0;

	if (!vec_reserve(sites, frames->len + script->len))
		return false;
	for (size_t i = 0; i < frames->len; i++) {
		struct place place = space_locate(space, frame_site(frames->at[i]));

		for (; next < script->len && script->at[next].native == i; next++)
			sites->at[sites->len++] = unpack_frame(script->at[next].site);
		sites->at[sites->len++] =
			(struct site){ .vaddr = place.vaddr,
				       .object = place.object ? place.object->number : IN_NO_FILE,
				       .is_guess = !!(frames->at[i] & DELTAC_FRAME_GUESS) };
	}
	for (; next < script->len; next++)
		sites->at[sites->len++] = unpack_frame(script->at[next].site);
	return true;
}

/* Brings our picture of the process into line with what the kernel saw. False if it cannot. */
static bool catch_up(struct samples *samples, struct tracked *process, uint64_t time_ns,
		     const struct handover *handover)
{
	const struct deltac_walk *walk = &handover->walk;
	uint64_t address = walk->pc - !walk->is_exact;

	process->is_doubtful |= !residents_confirm(
		samples->residents, space_find(&process->space, address), &handover->id);
	tracker_learn(samples->tracker, process, time_ns, walk->stack_top);
	hints_update(&samples->hints, process, walk->stack_top);
	return residents_confirm(samples->residents, space_find(&process->space, address),
				 &handover->id);
}

/* Trampolines are known by their code, which is not in the copy but does not change. */
static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
	struct finishing *finishing = context;
	const struct region *region;

	if (stack_copy_read(&finishing->pending->copy, address, to, size))
		return true;
	region = space_find(finishing->space, address);
	return region && region_is_generated(region) &&
	       tracee_memory_read(&finishing->memory, address, to, size);
}

static void find_jit_rule(void *context, uint64_t address, struct deltac_rule *rule)
{
	const struct finishing *finishing = context;
	struct jit *jit =
		jits_at(finishing->jits,
			jits_get(finishing->jits, (pid_t)finishing->pending->sample->pid, true));

	if (jit)
		jit_find_rule(jit, address, finishing->pending->time_ns, rule);
}

/* Goes on from the last of the sites, at which the kernel stopped. */
static bool finish_walk(struct samples *samples, struct pending *pending, struct tracked *process,
			script_frame_vec *script, site_vec *sites, unsigned int *end)
{
	const struct sample_header *header = pending->sample;
	const struct handover *handover = (const void *)((const uint64_t *)(header + 1) +
							 header->depth + header->kernel_depth);
	struct finishing finishing = { pending, &process->space, &samples->jits,
				       .memory.tid = (pid_t)header->tid };
	scoped_free u64_vec frames = { 0 };
	scoped_free u64_vec sps = { 0 };
	struct walker walker = {
		.walk = handover->walk,
		.space = &process->space,
		.objects = samples->tracker->objects,
		.read = read_memory,
		.context = &finishing,
		.probed = handover->probed,
		.probed_count = handover->probed_count,
		.sps = &sps,
		.find_jit_rule = find_jit_rule,
	};

	process->is_sampled = process->has_changed = true;
	if (catch_up(samples, process, pending->time_ns, handover)) {
		sites->len--;
		walker.walk.end = DELTAC_END_NOT_YET;
		walker_run(&walker, &frames, PROFILE_MAX_FRAMES - sites->len);
		/* The kernel says so if it had no room for all the interpreted frames. */
		if (*end != DELTAC_END_TOO_DEEP)
			*end = walker.walk.end;
	} else {
		*end = process->is_known ? END_STALE : DELTAC_END_NO_PROCESS;
	}
	script_place(&walker, &frames, script);
	return sites_of_walk(sites, &process->space, &frames, script);
}

bool sites_of_record(struct samples *samples, struct pending *pending, site_vec *sites,
		     unsigned int *end)
{
	scoped_free script_frame_vec unplaced = { 0 };
	struct tracked *process;

	if (!unpack_frames(pending->sample, sites, &unplaced))
		return false;
	if (!(pending->sample->flags & SAMPLE_IS_HANDED_OVER) || !sites->len)
		return sites_of_walk(sites, NULL, &(u64_vec){ 0 }, &unplaced);
	process = tracker_get(samples->tracker, (pid_t)pending->sample->pid);
	return process && finish_walk(samples, pending, process, &unplaced, sites, end);
}

/* A site in a file that is no program has only its offset. Returns 0 if that is not mapped. */
static uint64_t address_of(struct tracker *tracker, pid_t pid, const struct site *site)
{
	struct tracked *process = tracker_get(tracker, pid);
	struct deltac_error ignored;

	if (!process || !(process->is_known || tracker_read(tracker, process, &ignored)))
		return 0;
	vec_each (region, &process->space.regions)
		if (region->object && region->object->number == site->object &&
		    site->vaddr + region->bias - region->start < region->end - region->start)
			return site->vaddr + region->bias;
	return 0;
}

bool sites_note_jit(struct samples *samples, pid_t pid, site_vec *sites)
{
	const struct objects *objects = samples->tracker->objects;
	uint32_t number = 0;

	vec_each (site, sites) {
		if (site->object == IN_NO_FILE)
			site->jit_address = site->vaddr;
		else if (site->object < objects->list.len &&
			 object_is_generated(objects->list.at[site->object]))
			site->jit_address = address_of(samples->tracker, pid, site);
		if (!site->jit_address)
			continue;
		if (!number && !(number = jits_get(&samples->jits, pid, true)))
			return false;
		site->jit = number;
	}
	return true;
}
