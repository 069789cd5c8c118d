#include "profile/samples.h"

void samples_init(struct samples *samples, struct tracker *tracker, struct probe *probe)
{
	*samples = (struct samples){ .tracker = tracker, .probe = probe };
	tally_init(&samples->tally);
}

static void pending_free(struct pending *pending)
{
	free(pending->change.mapping.path);
	free(pending->sample);
	stack_copy_free(&pending->copy);
}

void samples_free(struct samples *samples)
{
	vec_each (pending, &samples->queue)
		pending_free(pending);
	vec_free(&samples->queue);
	pieces_free(&samples->pieces);
	tally_free(&samples->tally);
}

static void enqueue(struct samples *samples, struct pending pending)
{
	pending.arrival = samples->arrivals++;
	if (vec_push(&samples->queue, pending))
		return;
	pending_free(&pending);
	samples->lacked_memory = true;
}

void samples_take_change(void *samples, struct change *change)
{
	enqueue(samples, (struct pending){ .time_ns = change->time_ns, .change = *change });
}

int samples_take_record(void *context, void *record, size_t size)
{
	const struct sample_header *header = record;
	struct samples *samples = context;
	struct pending pending = { 0 };

	if (header->type == RECORD_PIECE || header->type == RECORD_SAME_PIECE) {
		samples->lacked_memory |= !pieces_add(&samples->pieces, record);
		return 0;
	}
	pending.sample = malloc(size);
	if (!pending.sample) {
		samples->lacked_memory = true;
		return 0;
	}
	memcpy(pending.sample, record, size);
	pending.time_ns = header->time_ns;
	if (header->flags & SAMPLE_HAS_WALK)
		pending.copy = pieces_take(&samples->pieces, header);
	enqueue(samples, pending);
	/* A ring that fills as fast as we empty it must not keep us here. */
	return samples->arrivals % 4096 ? 0 : -EAGAIN;
}

/* Goes on from the frame at which the kernel knew no mapping. */
static unsigned int finish_walk(struct samples *samples, struct tracked *process,
				struct pending *pending, const void *walk, u64_vec *frames,
				bool *is_finished_here)
{
	struct walker walker = {
		.space = &process->space,
		.objects = samples->tracker->objects,
		.read = stack_copy_read,
		.context = &pending->copy,
	};

	memcpy(&walker.walk, walk, sizeof(walker.walk));
	tracker_learn(samples->tracker, process, walker.walk.stack_top);
	if (walker.walk.end == DELTAC_END_NO_PROCESS)
		process->is_wanted = process->is_dirty = true;
	if (!process->is_known || !frames->len)
		return walker.walk.end;
	frames->len--;
	walker.walk.end = DELTAC_END_NOT_YET;
	walker_run(&walker, frames, PROFILE_MAX_FRAMES);
	*is_finished_here = true;
	return walker.walk.end;
}

/* The first frame that the kernel unwound by mappings that were outdated by then. */
static size_t find_stale_frame(const struct tracked *process, const struct sample_header *header,
			       const uint64_t *frames)
{
	for (size_t i = 0; header->cookie && i < header->depth; i++)
		if (!tracked_is_current(process, header->cookie, frame_site(frames[i])))
			return i;
	return SIZE_MAX;
}

static bool count_sample(struct samples *samples, struct pending *pending)
{
	const struct sample_header *header = pending->sample;
	const uint64_t *body = (const uint64_t *)(header + 1);
	struct tracked *process = tracker_get(samples->tracker, (pid_t)header->pid);
	scoped_free u64_vec frames = { 0 };
	struct sample sample = {
		.command = header->command,
		.kernel = body + header->depth,
		.kernel_depth = header->kernel_depth,
		.kernel_is_cut =
			header->kernel_depth && header->kernel_depth >= samples->max_kernel_frames,
		.end = MIN(header->end, END_STALE),
	};
	bool has_guess = false, is_finished_here = false;
	size_t stale;

	if (!process || !vec_reserve(&frames, header->depth + 1U))
		return false;
	memcpy(frames.at, body, header->depth * sizeof(*body));
	frames.len = header->depth;
	stale = find_stale_frame(process, header, body);
	if (stale != SIZE_MAX) {
		frames.len = stale + 1;
		sample.end = END_STALE;
	} else if (header->flags & SAMPLE_HAS_WALK) {
		sample.end =
			finish_walk(samples, process, pending, sample.kernel + sample.kernel_depth,
				    &frames, &is_finished_here);
	}
	if (frames.len &&
	    !probe_takes_hit(samples->probe, &process->space, frame_site(*frames.at))) {
		samples->ignored[MIN(header->end, END_STALE)]++;
		return true;
	}
	samples->finished_here += is_finished_here;
	samples->cut_copies +=
		header->flags & SAMPLE_COPY_IS_CUT && sample.end == DELTAC_END_UNREADABLE;
	samples->cut_kernel_stacks += sample.kernel_is_cut;
	vec_each (frame, &frames)
		has_guess |= *frame & DELTAC_FRAME_GUESS;
	samples->with_guesses += has_guess;
	samples->ends[sample.end]++;
	sample.space = &process->space;
	sample.user = frames.at;
	sample.user_depth = frames.len;
	return tally_add(&samples->tally, &sample);
}

static bool note_choice(struct samples *samples, const struct choice_record *choice)
{
	struct tracked *process = tracker_get(samples->tracker, (pid_t)choice->header.pid);

	if (!process)
		return false;
	tracker_learn(samples->tracker, process, choice->stack_top);
	return probe_note_choice(samples->probe, &process->space, choice->address);
}

static void apply_change(struct samples *samples, const struct change *change)
{
	struct tracked *process;

	tracker_apply(samples->tracker, change);
	if (change->type == CHANGE_EXEC)
		samples->not_yet_started = false;
	/* Nothing tells of its mappings until it is followed again. */
	if (samples->detached && detached_note(samples->detached, change) &&
	    (process = tracker_get(samples->tracker, change->pid)))
		process->is_known = false;
}

static int compare_pending(const void *a, const void *b)
{
	int order = compare_u64(a, b);

	return order ? order
		     : COMPARE(((const struct pending *)a)->arrival,
			       ((const struct pending *)b)->arrival);
}

void samples_settle(struct samples *samples, uint64_t until_ns)
{
	size_t done;

	vec_sort(&samples->queue, compare_pending);
	done = vec_count_up_to(&samples->queue, until_ns);
	if (!done)
		return;
	for (struct pending *p = samples->queue.at; p < samples->queue.at + done; p++) {
		if (!p->sample)
			apply_change(samples, &p->change);
		else if (!samples->not_yet_started)
			samples->lacked_memory |=
				p->sample->type == RECORD_CHOICE
					? !note_choice(samples, (const void *)p->sample)
					: !count_sample(samples, p);
		pending_free(p);
	}
	samples->queue.len -= done;
	memmove(samples->queue.at, samples->queue.at + done,
		samples->queue.len * sizeof(*samples->queue.at));
}
