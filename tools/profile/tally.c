/* Stores each stack as a path in a tree of callers, so that stacks share their outer frames. */
#include "profile/tally.h"

#include "profile/tally_jit.h"

const char *end_name(unsigned int end)
{
	return end == END_STALE ? "remapped" : deltac_end_name(end);
}

void tally_init(struct stack_tally *tally, struct objects *objects, const struct jits *jits,
		bool inlines)
{
	*tally = (struct stack_tally){
		.sites = INTERN_OF(struct site),
		.nodes = INTERN_OF(struct call_node),
		.stacks = INTERN_OF(struct stack_key),
		.names = { .objects = objects, .jits = jits, .inlines = inlines },
	};
}

void tally_free(struct stack_tally *tally)
{
	intern_free(&tally->sites);
	intern_free(&tally->nodes);
	intern_free(&tally->stacks);
	vec_free(&tally->counts);
	vec_free(&tally->runs);
	vec_free(&tally->dated);
	site_names_free(&tally->names);
	vec_free(&tally->frames);
}

bool tally_descend(struct stack_tally *tally, uint32_t *leaf, struct site site)
{
	struct call_node node = { intern_add(&tally->sites, &site), *leaf };

	*leaf = node.site == INTERN_NONE ? 0 : intern_add(&tally->nodes, &node) + 1;
	return *leaf;
}

uint32_t tally_add_key(struct stack_tally *tally, const struct stack_key *key)
{
	uint32_t number =
		vec_reserve(&tally->counts, 1) ? intern_add(&tally->stacks, key) : INTERN_NONE;

	if (number == tally->counts.len)
		tally->counts.at[tally->counts.len++] = 0;
	return number;
}

uint32_t tally_add(struct stack_tally *tally, const struct sample *sample)
{
	struct stack_key key = { .end = sample->end, .pid = sample->pid, .tid = sample->tid };
	bool ok = true;

	memcpy(key.command, sample->command, strnlen(sample->command, sizeof(key.command) - 1));
	for (size_t i = sample->user_depth; ok && i--;) {
		ok = tally_descend(tally, &key.leaf, sample->user[i]);
		key.jit = key.jit ?: sample->user[i].jit;
	}
	if (ok && sample->kernel_is_cut)
		ok = tally_descend(tally, &key.leaf,
				   (struct site){ .vaddr = KERNEL_CUT_AT, .object = IN_KERNEL });
	for (size_t i = sample->kernel_depth; ok && i--;)
		ok = tally_descend(
			tally, &key.leaf,
			(struct site){ .vaddr = sample->kernel[i] - !!i, .object = IN_KERNEL });
	return ok ? tally_add_key(tally, &key) : INTERN_NONE;
}

bool tally_count(struct stack_tally *tally, uint32_t stack, uint64_t time_ns, uint64_t count)
{
	tally->counts.at[stack] += count;
	return !((const struct stack_key *)intern_at(&tally->stacks, stack))->jit ||
	       vec_push(&tally->dated, (struct dated_count){ time_ns, count, stack });
}

struct object_total *tally_by_object(const struct stack_tally *tally)
{
	size_t objects = tally->names.objects->list.len;
	/* The last takes the frames that are in no object. */
	struct object_total *totals = calloc(objects + 1, sizeof(*totals));

	for (uint32_t i = 0; totals && i < tally->stacks.count; i++) {
		const struct stack_key *key = intern_at(&tally->stacks, i);

		for (uint32_t leaf = key->leaf; leaf;) {
			const struct call_node *node = intern_at(&tally->nodes, leaf - 1);
			const struct site *site = intern_at(&tally->sites, node->site);
			struct object_total *total = &totals[MIN(site->object, objects)];

			/* A stack counts once, however many frames it has there. */
			if (total->stacks_seen <= i)
				total->count += tally->counts.at[i];
			total->stacks_seen = i + 1;
			leaf = node->caller;
		}
	}
	return totals;
}

/* With is_chosen NULL, it names every site. */
bool tally_name_early(struct stack_tally *tally,
		      bool (*is_chosen)(const void *context, uint32_t object), const void *context)
{
	for (uint32_t i = 0; i < tally->sites.count; i++) {
		const struct site *site = intern_at(&tally->sites, i);

		if (i == tally->runs.len && !vec_push(&tally->runs, (struct frame_run){ 0 }))
			return false;
		if (tally->runs.at[i].count ||
		    (is_chosen && !(!site->jit && site->object < tally->names.objects->list.len &&
				    is_chosen(context, site->object))))
			continue;
		if (!site_names_add(&tally->names, site, &tally->runs.at[i]))
			return false;
	}
	return true;
}

/* Every wait ends in the scheduler and in our own program, which say nothing of its cause. */
static bool is_scheduler(const struct profile_frame *frame)
{
	return frame->is_kernel &&
	       (strstr(frame->function, "bpf_") || strstr(frame->function, "sched_switch") ||
		strcmp(frame->function, "__schedule") == 0 ||
		strcmp(frame->function, "schedule") == 0 ||
		strcmp(frame->function, frame->file) == 0);
}

/* Appends the stack's frames to tally->frames. */
static bool add_stack(struct stack_tally *tally, uint32_t number, struct profile *profile)
{
	const struct stack_key *key = intern_at(&tally->stacks, number);
	uint64_t count = tally->counts.at[number];
	struct profile_stack stack = {
		.command = key->command,
		.incomplete = deltac_end_is_whole(key->end) ? NULL : end_name(key->end),
		.count = profile->is_off_cpu ? (count + 500) / 1000 : count,
		.pid = key->pid,
		.tid = key->tid,
	};

	for (uint32_t leaf = stack.count ? key->leaf : 0; leaf;) {
		const struct call_node *node = intern_at(&tally->nodes, leaf - 1);
		struct frame_run run = tally->runs.at[node->site];

		leaf = node->caller;
		if (profile->is_off_cpu && !stack.depth &&
		    is_scheduler(&tally->names.frames.at[run.first]))
			continue;
		for (uint32_t i = 0; i < run.count; i++, stack.depth++)
			if (!vec_push(&tally->frames, run.first + i))
				return false;
	}
	return !stack.count || vec_push(&profile->stacks, stack);
}

bool tally_finish(struct stack_tally *tally, struct profile *profile, struct deltac_error *err)
{
	bool ok = tally_date_jit_code(tally) && tally_name_early(tally, NULL, NULL) &&
		  tally_measure_jit_code(tally);
	size_t at = 0;

	vec_each (frame, &tally->names.frames)
		ok = ok && vec_push(&profile->frames, *frame);
	for (uint32_t i = 0; ok && i < tally->stacks.count; i++)
		ok = add_stack(tally, i, profile);
	vec_each (stack, &profile->stacks) {
		stack->frames = stack->depth ? tally->frames.at + at : NULL;
		at += stack->depth;
	}
	return ok || fail_memory(err);
}
