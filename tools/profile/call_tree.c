/* Stores each stack as a path in a tree of callers, so that stacks share their outer frames. */
#include "profile/call_tree.h"

#include "profile/call_tree_jit.h"
#include "profile/process_list.h"

const char *end_name(unsigned int end)
{
	return end == END_STALE ? "remapped" : deltac_end_name(end);
}

void call_tree_init(struct call_tree *tree, const struct site_names *names)
{
	*tree = (struct call_tree){
		.sites = INTERN_OF(struct site),
		.nodes = INTERN_OF(struct call_node),
		.stacks = INTERN_OF(struct stack_key),
		.names = { .objects = names->objects,
			   .jits = names->jits,
			   .programs = names->programs,
			   .sent = names->sent,
			   .inlines = names->inlines },
	};
}

void call_tree_free(struct call_tree *tree)
{
	intern_free(&tree->sites);
	intern_free(&tree->nodes);
	intern_free(&tree->stacks);
	vec_free(&tree->counts);
	vec_free(&tree->runs);
	vec_free(&tree->dated);
	site_names_free(&tree->names);
	vec_free(&tree->frames);
}

bool call_tree_descend(struct call_tree *tree, uint32_t *leaf, struct site site)
{
	struct call_node node = { intern_add(&tree->sites, &site), *leaf };

	*leaf = node.site == INTERN_NONE ? 0 : intern_add(&tree->nodes, &node) + 1;
	return *leaf;
}

uint32_t call_tree_add_key(struct call_tree *tree, const struct stack_key *key)
{
	uint32_t number =
		vec_reserve(&tree->counts, 1) ? intern_add(&tree->stacks, key) : INTERN_NONE;

	if (number == tree->counts.len)
		tree->counts.at[tree->counts.len++] = 0;
	return number;
}

uint32_t call_tree_add(struct call_tree *tree, const struct sample *sample)
{
	struct stack_key key = { .span = sample->span,
				 .cgroup = sample->cgroup ? string_pool_keep(&tree->names.texts,
									     sample->cgroup)
							  : NULL,
				 .end = sample->end,
				 .pid = sample->pid,
				 .tid = sample->tid };
	bool ok = true;

	memcpy(key.command, sample->command, strnlen(sample->command, sizeof(key.command) - 1));
	for (size_t i = sample->user_depth; ok && i--;) {
		ok = call_tree_descend(tree, &key.leaf, sample->user[i]);
		key.jit = key.jit ?: sample->user[i].jit;
	}
	if (ok && sample->kernel_is_cut)
		ok = call_tree_descend(
			tree, &key.leaf,
			(struct site){ .vaddr = KERNEL_CUT_AT, .object = IN_KERNEL });
	for (size_t i = sample->kernel_depth; ok && i--;)
		ok = call_tree_descend(
			tree, &key.leaf,
			(struct site){ .vaddr = sample->kernel[i] - !!i, .object = IN_KERNEL });
	return ok ? call_tree_add_key(tree, &key) : INTERN_NONE;
}

uint32_t call_tree_copy(struct call_tree *tree, const struct call_tree *from, uint32_t stack)
{
	struct stack_key key = *(const struct stack_key *)intern_at(&from->stacks, stack);
	scoped_free site_vec sites = { 0 };
	bool ok = true;

	while (ok && key.leaf)
		ok = vec_push(&sites, call_tree_site(from, &key.leaf));
	for (size_t i = sites.len; ok && i--;)
		ok = call_tree_descend(tree, &key.leaf, sites.at[i]) &&
		     (sites.at[i].object != IN_INTERPRETER ||
		      sent_names_keep(tree->names.sent, sites.at[i].vaddr));
	key.cgroup = key.cgroup ? string_pool_keep(&tree->names.texts, key.cgroup) : NULL;
	return ok ? call_tree_add_key(tree, &key) : INTERN_NONE;
}

bool call_tree_count(struct call_tree *tree, uint32_t stack, uint64_t time_ns, uint64_t count)
{
	tree->counts.at[stack] += count;
	return !((const struct stack_key *)intern_at(&tree->stacks, stack))->jit ||
	       vec_push(&tree->dated, (struct dated_count){ time_ns, count, stack });
}

struct object_total *call_tree_by_object(const struct call_tree *tree)
{
	size_t objects = tree->names.objects->list.len;
	/* The last takes the frames that are in no object. */
	struct object_total *totals = calloc(objects + 1, sizeof(*totals));

	for (uint32_t i = 0; totals && i < tree->stacks.count; i++) {
		const struct stack_key *key = intern_at(&tree->stacks, i);

		for (uint32_t leaf = key->leaf; leaf;) {
			const struct call_node *node = intern_at(&tree->nodes, leaf - 1);
			const struct site *site = intern_at(&tree->sites, node->site);
			struct object_total *total = &totals[MIN(site->object, objects)];

			/* A stack counts once, however many frames it has there. */
			if (total->stacks_seen <= i)
				total->count += tree->counts.at[i];
			total->stacks_seen = i + 1;
			leaf = node->caller;
		}
	}
	return totals;
}

static bool name_site(struct call_tree *tree, uint32_t number)
{
	while (tree->runs.len <= number)
		if (!vec_push(&tree->runs, (struct frame_run){ 0 }))
			return false;
	return tree->runs.at[number].count ||
	       site_names_add(&tree->names, intern_at(&tree->sites, number),
			      &tree->runs.at[number]);
}

bool call_tree_name_early(struct call_tree *tree, site_chooser *is_chosen, const void *context)
{
	for (uint32_t i = 0; i < tree->sites.count; i++)
		if (is_chosen(context, intern_at(&tree->sites, i)) && !name_site(tree, i))
			return false;
	return true;
}

bool call_tree_name_until(struct call_tree *tree, uint32_t *next, uint64_t until_ns)
{
	for (; *next < tree->sites.count && clock_ns(CLOCK_MONOTONIC) <= until_ns; ++*next)
		if (!name_site(tree, *next))
			return false;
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

/* Appends the stack's frames to tree->frames. */
static bool add_stack(struct call_tree *tree, uint32_t number, struct profile *profile)
{
	const struct stack_key *key = intern_at(&tree->stacks, number);
	uint64_t count = tree->counts.at[number];
	struct profile_stack stack = {
		.command = key->command,
		.incomplete = deltac_end_is_whole(key->end) ? NULL : end_name(key->end),
		.count = profile->is_off_cpu ? (count + 500) / 1000 : count,
		.pid = key->pid,
		.tid = key->tid,
		.cgroup = key->cgroup,
		.span = &key->span,
	};
	char container[NAME_MAX + 1];

	if (key->cgroup && cgroup_container(key->cgroup, container))
		stack.container = string_pool_keep(&tree->names.texts, container);

	for (uint32_t leaf = stack.count ? key->leaf : 0; leaf;) {
		const struct call_node *node = intern_at(&tree->nodes, leaf - 1);
		struct frame_run run = tree->runs.at[node->site];

		leaf = node->caller;
		if (profile->is_off_cpu && !stack.depth &&
		    is_scheduler(&tree->names.frames.at[run.first]))
			continue;
		for (uint32_t i = 0; i < run.count; i++, stack.depth++)
			if (!vec_push(&tree->frames, run.first + i))
				return false;
	}
	return !stack.count || vec_push(&profile->stacks, stack);
}

bool call_tree_finish(struct call_tree *tree, struct profile *profile)
{
	bool ok = call_tree_measure_jit_code(tree);
	size_t at = 0;

	vec_each (frame, &tree->names.frames)
		ok = ok && vec_push(&profile->frames, *frame);
	for (uint32_t i = 0; ok && i < tree->stacks.count; i++)
		ok = add_stack(tree, i, profile);
	vec_each (stack, &profile->stacks) {
		stack->frames = stack->depth ? tree->frames.at + at : NULL;
		at += stack->depth;
	}
	return ok;
}
