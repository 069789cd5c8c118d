/* Queues samples and changes, and works them off once nothing earlier can arrive. */
#include "profile/samples.h"

#include "profile/sample_sites.h"
#include "tracing/tracee.h"

void samples_init(struct samples *samples, struct tracker *tracker, struct working_set *working_set,
		  struct probe *probe, const struct programs *programs, bool inlines)
{
	*samples =
		(struct samples){ .tracker = tracker, .working_set = working_set, .probe = probe };
	samples->jits.warn = tracker->objects->target.compile.warn;
	samples->hints = (struct hints){ -1, tracker, &samples->jits };
	call_tree_init(&samples->tree, &(struct site_names){ .objects = tracker->objects,
							     .jits = &samples->jits,
							     .programs = programs,
							     .sent = &samples->sent,
							     .inlines = inlines });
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
	page_cache_free(&samples->pages);
	waits_free(&samples->waits);
	call_tree_free(&samples->tree);
	sent_names_free(&samples->sent);
	jits_free(&samples->jits);
}

uint64_t samples_count(const struct samples *samples)
{
	uint64_t total = 0;

	for (size_t end = 0; end < END_COUNT; end++)
		total += samples->ends[end];
	return total;
}

static void enqueue(struct samples *samples, struct pending pending)
{
	pending.change.time_ns = pending.time_ns -= samples->clock_offset_ns;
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

bool samples_take_record(void *context, const void *record, size_t size)
{
	const struct sample_header *header = record;
	struct samples *samples = context;
	struct pending pending = { 0 };

	if (header->type == RECORD_PAGE || header->type == RECORD_SAME_PAGE) {
		samples->lacked_memory |= !page_cache_add(&samples->pages, record);
		return true;
	}
	if (header->type == RECORD_NAME || header->type == RECORD_CGROUP) {
		samples->lacked_memory |= !sent_names_take(&samples->sent, record);
		return true;
	}
	pending.sample = malloc(size);
	if (!pending.sample) {
		samples->lacked_memory = true;
		return true;
	}
	memcpy(pending.sample, record, size);
	pending.time_ns = header->time_ns;
	if (header->flags & SAMPLE_HAS_TRAILER)
		memcpy(&pending.trailer, (const char *)record + size - sizeof(pending.trailer),
		       sizeof(pending.trailer));
	if (header->flags & SAMPLE_IS_HANDED_OVER)
		pending.copy = page_cache_take(&samples->pages, header);
	enqueue(samples, pending);
	/* A ring that fills as fast as we empty it must not keep us here. */
	return samples->arrivals % 4096;
}

/* Off the CPU, a sample begins a wait, and weighs nothing until that ends. */
static bool add_to_tree(struct samples *samples, struct sample *sample, site_vec *sites,
			uint64_t time_ns)
{
	bool has_guess = false;
	uint32_t stack;

	vec_each (site, sites)
		has_guess |= site->is_guess;
	samples->with_guesses += has_guess;
	samples->ends[sample->end]++;
	sample->user = sites->at;
	sample->user_depth = sites->len;
	if (!sites_note_jit(samples, sample->pid, sites) ||
	    (stack = call_tree_add(&samples->tree, sample)) == INTERN_NONE)
		return false;
	vec_each (site, sites)
		if (site->jit)
			jit_check_inherited(jits_at(&samples->jits, site->jit), site->jit_address,
					    time_ns);
	return samples->is_off_cpu ? waits_begin(&samples->waits, sample->tid, stack, time_ns)
				   : call_tree_count(&samples->tree, stack, time_ns, 1);
}

bool samples_add_sleeper(struct samples *samples, struct sample sample, site_vec *sites,
			 uint64_t since_ns)
{
	return add_to_tree(samples, &sample, sites, since_ns);
}

static bool is_wanted_hit(struct samples *samples, const site_vec *sites)
{
	const struct objects *objects = samples->tracker->objects;

	vec_each (site, sites)
		if (site->object != IN_INTERPRETER)
			return probe_takes_hit(
				samples->probe,
				site->object == IN_NO_FILE ? NULL : objects->list.at[site->object],
				site->vaddr);
	return true;
}

/* Reading maps the page in the process, so that later walks can read it. A text may span two. */
static void fault_in(pid_t pid, uint64_t address)
{
	struct tracee_memory memory = { .tid = pid };
	char text[DELTAC_MAX_SOURCE];

	tracee_memory_read(&memory, address, text, sizeof(text));
}

static bool count_sample(struct samples *samples, struct pending *pending)
{
	const struct sample_header *header = pending->sample;
	const uint64_t *body = (const uint64_t *)(header + 1);
	scoped_free site_vec sites = { 0 };
	struct sample sample = {
		.command = header->command,
		.pid = (pid_t)header->pid,
		.tid = (pid_t)header->tid,
		.kernel = body + header->depth,
		.kernel_depth = header->kernel_depth,
		.kernel_is_cut =
			header->kernel_depth && header->kernel_depth >= samples->max_kernel_frames,
		.end = MIN(header->end, END_STALE),
		.cgroup = sent_names_cgroup(&samples->sent, header->cgroup),
		.span = pending->trailer.span,
	};
	bool is_handed_over = header->flags & SAMPLE_IS_HANDED_OVER && header->depth;

	if (pending->trailer.unread)
		fault_in(sample.pid, pending->trailer.unread);
	if (!sites_of_record(samples, pending, &sites, &sample.end))
		return false;
	vec_each (site, &sites)
		working_set_touch(samples->working_set, site->object);
	if (!is_wanted_hit(samples, &sites)) {
		samples->ignored[MIN(header->end, END_STALE)]++;
		return true;
	}
	samples->finished_here +=
		is_handed_over && sample.end != END_STALE && sample.end != DELTAC_END_NO_PROCESS;
	samples->cut_copies +=
		header->flags & SAMPLE_COPY_IS_CUT && sample.end == DELTAC_END_UNREADABLE;
	samples->cut_kernel_stacks += sample.kernel_is_cut;
	return add_to_tree(samples, &sample, &sites, pending->time_ns);
}

static bool note_choice(struct samples *samples, const struct pending *pending)
{
	const struct choice_record *choice = (const void *)pending->sample;
	struct tracked *process = tracker_get(samples->tracker, (pid_t)choice->header.pid);

	if (!process)
		return false;
	tracker_learn(samples->tracker, process, pending->time_ns, choice->stack_top);
	return probe_note_choice(samples->probe, &process->space, choice->address);
}

static void apply_change(struct samples *samples, const struct change *change)
{
	struct tracked *process;
	struct jit *jit;

	tracker_apply(samples->tracker, change);
	if (change->type == CHANGE_EXEC || change->type == CHANGE_FORK)
		jits_forget(&samples->jits, change->pid);
	if (change->type == CHANGE_FORK && (process = tracker_get(samples->tracker, change->pid)) &&
	    tracked_has_jit(process))
		jits_fork(&samples->jits, change->pid, change->parent, change->time_ns);
	if (change->type == CHANGE_MAP && mapping_is_jitdump(&change->mapping) &&
	    (jit = jits_at(&samples->jits, jits_get(&samples->jits, change->pid, false))))
		jit_open_dump(jit, &change->mapping);
	if (change->type == CHANGE_EXEC)
		samples->not_yet_started = false;
	/* Nothing tells of its mappings until it is followed again. */
	if (samples->detached && change->type != CHANGE_LOST &&
	    detached_note(samples->detached, change) &&
	    (process = tracker_get(samples->tracker, change->pid)))
		tracked_forget(process);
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
		else if (p->sample->type == RECORD_WAKE)
			samples->lacked_memory |= !waits_end(&samples->waits, (pid_t)p->sample->tid,
							     p->time_ns, &samples->tree);
		else if (!samples->not_yet_started)
			samples->lacked_memory |= p->sample->type == RECORD_CHOICE
							  ? !note_choice(samples, p)
							  : !count_sample(samples, p);
		pending_free(p);
	}
	samples->queue.len -= done;
	memmove(samples->queue.at, samples->queue.at + done,
		samples->queue.len * sizeof(*samples->queue.at));
}
