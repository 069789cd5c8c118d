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
		return (struct site){ .vaddr = frame, .object = IN_INTERPRETER };
	if (frame & FRAME_IN_OBJECT) {
		site.object = (site.vaddr >> FRAME_ADDRESS_BITS) % FRAME_MAX_OBJECTS;
		site.vaddr %= 1ULL << FRAME_ADDRESS_BITS;
	}
	return site;
}

bool sites_of_walk(site_vec *sites, const struct space *space, const u64_vec *frames)
{
	if (!vec_reserve(sites, frames->len))
		return false;
	vec_each (frame, frames) {
		struct site site = unpack_frame(*frame);

		if (site.object == IN_NO_FILE) {
			struct place place = space_locate(space, site.vaddr);

			site.vaddr = place.vaddr;
			site.object = place.object ? place.object->number : IN_NO_FILE;
		}
		sites->at[sites->len++] = site;
	}
	return true;
}

/* Brings our picture of the process into line with what the kernel saw. False if it cannot. */
static bool catch_up(struct samples *samples, struct tracked *process, uint64_t time_ns,
		     const struct handover *handover)
{
	const struct deltac_walk *walk = &handover->walk;
	const uint64_t address = handover->address;

	process->is_doubtful |= !working_set_confirm(
		samples->working_set, space_find(&process->space, address), &handover->id);
	tracker_learn(samples->tracker, process, time_ns, walk->stack_top);
	working_set_share(samples->working_set, &process->space);
	hints_update(&samples->hints, process, walk->stack_top);
	return working_set_confirm(samples->working_set, space_find(&process->space, address),
				   &handover->id);
}

/* A runtime knows its generated code by that code and by its own tables, which change slowly. */
static bool read_process(void *context, uint64_t address, void *to, size_t size)
{
	return tracee_memory_read(&((struct finishing *)context)->memory, address, to, size);
}

static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
	struct finishing *finishing = context;
	const struct region *region;

	if (stack_copy_read(&finishing->pending->copy, address, to, size))
		return true;
	region = space_find(finishing->space, address);
	return region && region_is_generated(region) && read_process(context, address, to, size);
}

static void find_jit_rule(void *context, uint64_t address, uint64_t pc, struct deltac_rule *rule)
{
	const struct finishing *finishing = context;
	struct jit *jit =
		jits_at(finishing->jits,
			jits_get(finishing->jits, (pid_t)finishing->pending->sample->pid, true));

	if (jit)
		jit_find_rule(jit, address, pc, finishing->pending->time_ns, rule);
}

/* Replaces the last of the sites by those of our own walk, if the process's mappings are known. */
static bool finish_walk(struct samples *samples, struct pending *pending, struct tracked *process,
			site_vec *sites, unsigned int *end)
{
	const struct sample_header *header = pending->sample;
	const uint64_t *body = (const uint64_t *)(header + 1);
	const struct handover *handover =
		(const void *)(body + header->depth + header->kernel_depth);
	struct finishing finishing = { pending, &process->space, &samples->jits,
				       .memory.tid = (pid_t)header->pid };
	scoped_free u64_vec frames = { 0 };
	struct walker walker = {
		.walk = handover->walk,
		.space = &process->space,
		.objects = samples->tracker->objects,
		.read = read_memory,
		.context = &finishing,
		.probed = handover->probed,
		.probed_count = handover->probed_count,
		.thread_pointer = handover->thread_pointer,
		.recorded = { body + MIN(handover->kept, header->depth), body + header->depth,
			      handover->runtimes, handover->runtime_count },
		.read_runtime = read_process,
		.names = &samples->sent.current,
		.find_jit_rule = find_jit_rule,
	};

	process->is_sampled = process->has_changed = true;
	if (!catch_up(samples, process, pending->time_ns, handover)) {
		*end = process->is_known ? END_STALE : DELTAC_END_NO_PROCESS;
		return true;
	}
	sites->len = MIN(sites->len, handover->kept);
	walker.walk.end = DELTAC_END_NOT_YET;
	walker_run(&walker, &frames, PROFILE_MAX_FRAMES - sites->len);
	/* The kernel says so if it had no room for all the interpreted frames. */
	if (*end != DELTAC_END_TOO_DEEP)
		*end = walker.walk.end;
	return sites_of_walk(sites, &process->space, &frames);
}

/* Ends the sites at the first whose file the process mapped before it was written over. */
static bool cut_at_overwritten(struct tracker *tracker, struct tracked *process, site_vec *sites)
{
	struct objects *objects = tracker->objects;
	uint32_t checked = IN_NO_FILE;

	vec_each (site, sites) {
		struct object *mapped;

		if (site->object == checked || site->object >= objects->list.len)
			continue;
		checked = site->object;
		mapped = tracker_object_mapped(tracker, process, objects->list.at[checked]);
		if (!mapped->is_former)
			continue;
		/* For its warning. */
		object_rules(objects, mapped);
		site->object = mapped->number;
		sites->len = site - sites->at + 1;
		return true;
	}
	return false;
}

bool sites_of_record(struct samples *samples, struct pending *pending, site_vec *sites,
		     unsigned int *end)
{
	const struct sample_header *header = pending->sample;
	const uint64_t *body = (const uint64_t *)(header + 1);
	struct tracked *process;

	for (size_t i = 0; i < header->depth; i++)
		if (!deltac_is_anchor(body[i]) && !vec_push(sites, unpack_frame(body[i])))
			return false;
	if (!sites->len)
		return true;
	process = tracker_get(samples->tracker, (pid_t)header->pid);
	if (!process)
		return false;
	tracker_meet(samples->tracker, process);
	if (cut_at_overwritten(samples->tracker, process, sites)) {
		*end = DELTAC_END_NOT_LOADED;
		return true;
	}
	return !(header->flags & SAMPLE_IS_HANDED_OVER) ||
	       finish_walk(samples, pending, process, sites, end);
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
