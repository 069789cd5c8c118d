/*
 * A runtime may announce its code long after it has run: V8 buffers its jitdump, and a JVM
 * writes its perf map at exit. So samples are counted by address alone, with their times kept
 * aside, and only those at an address that was used again are moved to other stacks.
 */
#include "profile/tally_jit.h"

static struct site site_of(const struct stack_tally *tally, uint32_t *node)
{
	const struct call_node *at = intern_at(&tally->nodes, *node - 1);

	*node = at->caller;
	return *(const struct site *)intern_at(&tally->sites, at->site);
}

static bool was_reused(const struct jit *jit, uint64_t address)
{
	struct jit_code first = jit_find(jit, address, 0),
			last = jit_find(jit, address, UINT64_MAX);

	return first.name != last.name || first.since_ns != last.since_ns;
}

/* For each node, whether it or a caller is at such an address. A caller has a lower number. */
static bool find_reused(const struct stack_tally *tally, byte_vec *reused)
{
	if (!vec_push(reused, false))
		return false;
	for (uint32_t i = 1; i <= tally->nodes.count; i++) {
		uint32_t caller = i;
		struct site site = site_of(tally, &caller);

		if (!vec_push(reused,
			      reused->at[caller] ||
				      (site.jit && was_reused(jits_at(tally->names.jits, site.jit),
							      site.jit_address))))
			return false;
	}
	return true;
}

static bool move_count(struct stack_tally *tally, const struct dated_count *dated, site_vec *sites)
{
	struct stack_key key = *(const struct stack_key *)intern_at(&tally->stacks, dated->stack);
	uint32_t stack;

	for (sites->len = 0; key.leaf;)
		if (!vec_push(sites, site_of(tally, &key.leaf)))
			return false;
	for (size_t i = sites->len; i--;) {
		struct site site = sites->at[i];

		if (site.jit)
			site.jit_time_ns = jit_find(jits_at(tally->names.jits, site.jit),
						    site.jit_address, dated->time_ns)
						   .since_ns;
		if (!tally_descend(tally, &key.leaf, site))
			return false;
	}
	stack = tally_add_key(tally, &key);
	if (stack == INTERN_NONE)
		return false;
	tally->counts.at[dated->stack] -= dated->count;
	tally->counts.at[stack] += dated->count;
	return true;
}

bool tally_date_jit_code(struct stack_tally *tally)
{
	scoped_free byte_vec reused = { 0 };
	scoped_free site_vec sites = { 0 };

	if (tally->dated.len && !find_reused(tally, &reused))
		return false;
	vec_each (dated, &tally->dated) {
		const struct stack_key *key = intern_at(&tally->stacks, dated->stack);

		if (reused.at[key->leaf] && !move_count(tally, dated, &sites))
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

/* The count in a struct jit_share that the stack belongs to, or NULL. */
static uint64_t *share_of(struct stack_tally *tally, const struct stack_key *key)
{
	bool is_jit = false;

	for (uint32_t leaf = key->jit ? key->leaf : 0; leaf;) {
		const struct call_node *node = intern_at(&tally->nodes, leaf - 1);

		is_jit = site_of(tally, &leaf).jit && (leaf || !ends_outside_code(key));
		if (is_jit &&
		    tally->names.frames.at[tally->runs.at[node->site].first].kind != FRAME_JIT)
			return &tally->jit_share.unnamed;
	}
	return is_jit && !deltac_end_is_whole(key->end) ? &tally->jit_share.incomplete : NULL;
}

static void choose_advice(struct jit_share *share, const struct jit *jit)
{
	bool has_names = jit->map.offset || jit->dump.offset || jit->map.has_failed;

	if (share->unnamed >= share->incomplete) {
		share->advice = has_names ? NULL : jit->advice.for_names;
		share->is_set_up = !share->advice && (has_names || jit->advice.knows_runtime);
	} else {
		share->advice = jit->advice.for_frame_pointers;
		share->is_set_up = !share->advice && jit->advice.knows_runtime;
	}
}

bool tally_measure_jit_code(struct stack_tally *tally)
{
	const struct jits *jits = tally->names.jits;
	scoped_free uint64_t *by_jit = calloc(jits->list.len + 1, sizeof(*by_jit));
	uint32_t most = 0;

	for (uint32_t i = 0; by_jit && i < tally->stacks.count; i++) {
		const struct stack_key *key = intern_at(&tally->stacks, i);
		uint64_t *share = share_of(tally, key);

		tally->jit_share.all += tally->counts.at[i];
		if (!share)
			continue;
		*share += tally->counts.at[i];
		by_jit[key->jit] += tally->counts.at[i];
		most = by_jit[key->jit] > by_jit[most] ? key->jit : most;
	}
	if (most)
		choose_advice(&tally->jit_share, jits_at(jits, most));
	return by_jit;
}
