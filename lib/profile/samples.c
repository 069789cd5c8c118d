#include "profile/samples.h"

#include "profile/records.h"

void samples_init(struct samples *samples, struct tracker *tracker)
{
	*samples = (struct samples){ .tracker = tracker };
	tally_init(&samples->tally);
}

static void pending_free(struct pending *pending)
{
	free(pending->change.mapping.path);
	free(pending->sample);
	free(pending->pieces.at);
}

void samples_free(struct samples *samples)
{
	vec_each (pending, &samples->queue)
		pending_free(pending);
	vec_free(&samples->queue);
	vec_each (lane, &samples->lanes)
		vec_free(lane);
	vec_free(&samples->lanes);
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

/* The pieces of a sample that was then dropped are thrown away. */
static byte_vec *lane_for(struct samples *samples, size_t number, uint64_t time_ns)
{
	byte_vec *lane;

	while (samples->lanes.len <= number)
		if (!vec_push(&samples->lanes, (byte_vec){ 0 }))
			return NULL;
	lane = &samples->lanes.at[number];
	if (lane->len && ((const struct stack_piece *)lane->at)->time_ns != time_ns)
		lane->len = 0;
	return lane;
}

int samples_take_record(void *context, void *record, size_t size)
{
	const struct sample_header *header = record;
	const struct stack_piece *piece = record;
	struct samples *samples = context;
	bool is_piece = header->type == RECORD_PIECE;
	byte_vec *lane = is_piece ? lane_for(samples, piece->lane, piece->time_ns)
				  : lane_for(samples, header->lane, header->time_ns);
	void *copy = !lane		       ? NULL
		     : !is_piece	       ? malloc(size)
		     : vec_reserve(lane, size) ? lane->at + lane->len
					       : NULL;

	if (!copy) {
		samples->lacked_memory = true;
		return 0;
	}
	memcpy(copy, record, size);
	if (is_piece) {
		lane->len += size;
	} else {
		enqueue(samples, (struct pending){ .time_ns = header->time_ns,
						   .sample = copy,
						   .pieces = *lane });
		*lane = (byte_vec){ 0 };
	}
	/* A ring that fills as fast as we empty it must not keep us here. */
	return samples->arrivals % 4096 || is_piece ? 0 : -EAGAIN;
}

static bool read_pieces(void *context, uint64_t address, void *to, size_t size)
{
	const byte_vec *bytes = context;
	const struct stack_piece *pieces = (const void *)bytes->at;
	size_t count = bytes->len / sizeof(*pieces);
	size_t at = count ? count_up_to(&pieces->address, count, sizeof(*pieces), address) : 0;

	for (; size && at && at <= count; at++) {
		uint64_t into = address - pieces[at - 1].address;
		size_t part = MIN(size, pieces[at - 1].size - into);

		if (into >= pieces[at - 1].size)
			break;
		to = mempcpy(to, pieces[at - 1].bytes + into, part);
		address += part;
		size -= part;
	}
	return !size;
}

static int compare_pieces(const void *a, const void *b)
{
	return COMPARE(((const struct stack_piece *)a)->address,
		       ((const struct stack_piece *)b)->address);
}

/* Goes on from the frame at which the kernel knew no mapping. */
static unsigned int finish_walk(struct samples *samples, struct tracked *process,
				struct pending *pending, const void *walk, u64_vec *frames)
{
	struct walker walker = {
		.space = &process->space,
		.objects = samples->tracker->objects,
		.read = read_pieces,
		.context = &pending->pieces,
	};

	memcpy(&walker.walk, walk, sizeof(walker.walk));
	tracker_learn(samples->tracker, process, walker.walk.stack_top);
	if (walker.walk.end == DELTAC_END_NO_PROCESS)
		process->is_wanted = process->is_dirty = true;
	if (!process->is_known || !frames->len)
		return walker.walk.end;
	if (pending->pieces.len)
		qsort(pending->pieces.at, pending->pieces.len / sizeof(struct stack_piece),
		      sizeof(struct stack_piece), compare_pieces);
	frames->len--;
	walker.walk.end = DELTAC_END_NOT_YET;
	walker_run(&walker, frames, PROFILE_MAX_FRAMES);
	samples->finished_here++;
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
		.end = MIN(header->end, END_STALE),
	};
	bool has_guess = false;
	size_t stale;

	if (!process || !vec_reserve(&frames, header->depth + 1U))
		return false;
	memcpy(frames.at, body, header->depth * sizeof(*body));
	frames.len = header->depth;
	stale = find_stale_frame(process, header, body);
	if (stale != SIZE_MAX) {
		frames.len = stale + 1;
		sample.end = END_STALE;
	} else if (header->has_walk) {
		sample.end = finish_walk(samples, process, pending,
					 sample.kernel + sample.kernel_depth, &frames);
	}
	vec_each (frame, &frames)
		has_guess |= *frame & DELTAC_FRAME_GUESS;
	samples->with_guesses += has_guess;
	samples->ends[sample.end]++;
	sample.space = &process->space;
	sample.user = frames.at;
	sample.user_depth = frames.len;
	return tally_add(&samples->tally, &sample);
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
		if (!p->sample) {
			tracker_apply(samples->tracker, &p->change);
			if (p->change.type == CHANGE_EXEC)
				samples->not_yet_started = false;
		} else if (!samples->not_yet_started) {
			samples->lacked_memory |= !count_sample(samples, p);
		}
		pending_free(p);
	}
	samples->queue.len -= done;
	memmove(samples->queue.at, samples->queue.at + done,
		samples->queue.len * sizeof(*samples->queue.at));
}
