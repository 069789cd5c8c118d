/*
 * A runtime may announce its code long after it has run: V8 buffers its jitdump, and a JVM
 * writes its perf map at exit. So samples are counted by address alone, with their times kept
 * aside, and only those at an address that was used again are moved to other stacks.
 */
#include "profile/call_tree_jit.h"

static bool was_reused(const struct jit *jit, uint64_t address)
{
	struct jit_code first = jit_find(jit, address, 0),
			last = jit_find(jit, address, UINT64_MAX);

	return first.name != last.name || first.since_ns != last.since_ns;
}

/* For each node, whether it or a caller is at such an address. A caller has a lower number. */
static bool find_reused(const struct call_tree *tree, byte_vec *reused)
{
	if (!vec_push(reused, false))
		return false;
	for (uint32_t i = 1; i <= tree->nodes.count; i++) {
		uint32_t caller = i;
		struct site site = call_tree_site(tree, &caller);

		if (!vec_push(reused,
			      reused->at[caller] ||
				      (site.jit && was_reused(jits_at(tree->names.jits, site.jit),
							      site.jit_address))))
			return false;
	}
	return true;
}

static bool move_count(struct call_tree *tree, const struct dated_count *dated, site_vec *sites)
{
	struct stack_key key = *(const struct stack_key *)intern_at(&tree->stacks, dated->stack);
	uint32_t stack;

	for (sites->len = 0; key.leaf;)
		if (!vec_push(sites, call_tree_site(tree, &key.leaf)))
			return false;
	for (size_t i = sites->len; i--;) {
		struct site site = sites->at[i];

		if (site.jit)
			site.jit_time_ns = jit_find(jits_at(tree->names.jits, site.jit),
						    site.jit_address, dated->time_ns)
						   .since_ns;
		if (!call_tree_descend(tree, &key.leaf, site))
			return false;
	}
	stack = call_tree_add_key(tree, &key);
	if (stack == INTERN_NONE)
		return false;
	tree->counts.at[dated->stack] -= dated->count;
	tree->counts.at[stack] += dated->count;
	return true;
}

bool call_tree_date_jit_code(struct call_tree *tree)
{
	scoped_free byte_vec reused = { 0 };
	scoped_free site_vec sites = { 0 };

	if (tree->dated.len && !find_reused(tree, &reused))
		return false;
	vec_each (dated, &tree->dated) {
		const struct stack_key *key = intern_at(&tree->stacks, dated->stack);

		if (reused.at[key->leaf] && !move_count(tree, dated, &sites))
			return false;
	}
	return true;
}

/* Such a walk's last frame is a word that need not be an address of code. */
static bool ends_outside_code(const struct stack_key *key)
{
	return key->end == DELTAC_END_NO_MAPPING || key->end == DELTAC_END_NO_PROCESS ||
	       key->end == DELTAC_END_RETURN_PROBE || key->end == END_STALE;
}

/* The count in a struct jit_coverage that the stack belongs to, or NULL. */
static uint64_t *counter_of(struct call_tree *tree, const struct stack_key *key)
{
	bool is_jit = false;

	for (uint32_t leaf = key->jit ? key->leaf : 0; leaf;) {
		const struct call_node *node = intern_at(&tree->nodes, leaf - 1);
		const int kind = tree->names.frames.at[tree->runs.at[node->site].first].kind;
		const struct site site = call_tree_site(tree, &leaf);

		/* They may follow the native frame at which the walk has ended. */
		if (kind == FRAME_INTERPRETED)
			continue;
		is_jit = site.jit && (leaf || !ends_outside_code(key));
		if (is_jit && kind != FRAME_JIT)
			return &tree->jit_coverage.unnamed;
	}
	return is_jit && !deltac_end_is_whole(key->end) ? &tree->jit_coverage.incomplete : NULL;
}

static void choose_advice(struct jit_coverage *coverage, const struct jit *jit)
{
	bool has_names =
		jit->pipe.session || jit->map.offset || jit->dump.offset || jit->map.has_failed;

	if (coverage->unnamed >= coverage->incomplete) {
		coverage->advice = has_names ? NULL : jit->advice.for_names;
		coverage->is_set_up = !coverage->advice && (has_names || jit->advice.knows_runtime);
	} else {
		coverage->is_set_up = jit->advice.knows_runtime;
	}
}

bool call_tree_measure_jit_code(struct call_tree *tree)
{
	const struct jits *jits = tree->names.jits;
	scoped_free uint64_t *by_jit = calloc(jits->list.len + 1, sizeof(*by_jit));
	uint32_t most = 0;

	for (uint32_t i = 0; by_jit && i < tree->stacks.count; i++) {
		const struct stack_key *key = intern_at(&tree->stacks, i);
		uint64_t *counter = counter_of(tree, key);

		tree->jit_coverage.all += tree->counts.at[i];
		if (!counter)
			continue;
		*counter += tree->counts.at[i];
		by_jit[key->jit] += tree->counts.at[i];
		most = by_jit[key->jit] > by_jit[most] ? key->jit : most;
	}
	if (most)
		choose_advice(&tree->jit_coverage, jits_at(jits, most));
	return by_jit;
}
