/* Moves call trees from the samples to finished profiles, and forgets what only those needed. */
#include "profile/periods.h"

#include "elf/dynamic.h"
#include "profile/call_tree_jit.h"

/* A smaller change is no step of the wall clock, and would only open gaps between the periods. */
#define CLOCK_STEP_NS (NS_PER_SECOND / 100)
/* From the end of a period. */
#define EVENTS_DUE_NS (NS_PER_SECOND / 4)
#define LISTS_DUE_NS (2 * NS_PER_SECOND)

void period_free(struct period *period)
{
	if (!period)
		return;
	vec_free(&period->profile.frames);
	vec_free(&period->profile.stacks);
	call_tree_free(&period->tree);
	free(period);
}

void periods_free(struct periods *periods)
{
	period_free(periods->ended);
	vec_each (period, &periods->finished)
		period_free(*period);
	vec_free(&periods->finished);
}

void periods_begin(struct periods *periods, uint64_t time_ns)
{
	const uint64_t offset_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);

	periods->start_ns = time_ns;
	if (llabs((int64_t)(offset_ns - periods->wall_offset_ns)) > (int64_t)CLOCK_STEP_NS)
		periods->wall_offset_ns = offset_ns;
}

static bool is_interpreted(const void *context, const struct site *site)
{
	(void)context;
	return site->object == IN_INTERPRETER;
}

void periods_end(struct periods *periods, uint64_t time_ns)
{
	struct samples *samples = periods->samples;
	struct period *period = malloc(sizeof(*period));

	periods_name(periods, UINT64_MAX);
	samples->lacked_memory |= !period;
	if (!period)
		return;
	*period = (struct period){ .profile = periods->blank,
				   .samples = samples_count(samples) - periods->past_samples,
				   .whole = samples_whole(samples) - periods->past_whole,
				   .tree = samples->tree };
	period->profile.start_ns = periods->start_ns + periods->wall_offset_ns;
	period->profile.duration_ns = time_ns - periods->start_ns;
	periods->past_samples += period->samples;
	periods->past_whole += period->whole;
	periods->ended = period;
	periods->stage = AWAITING_EVENTS;
	periods->named_sites = 0;
	periods_begin(periods, time_ns);
	call_tree_init(&samples->tree, &period->tree.names);
	samples->lacked_memory |=
		!call_tree_name_early(&period->tree, is_interpreted, NULL) ||
		!waits_carry_over(&samples->waits, time_ns, &period->tree, &samples->tree);
	/* If we are a whole period behind, waiting samples may rest on the older generation. */
	if (clock_ns(CLOCK_MONOTONIC) < time_ns + periods->every_ns)
		sent_names_age(&samples->sent, periods->epoch_fd);
}

static bool has_session(const struct jit *jit)
{
	return jit->pipe.fd >= 0;
}

static bool holds_for_any(const struct jits *jits, bool (*test)(const struct jit *jit))
{
	vec_each (number, &jits->open)
		if (test(jits_at(jits, *number)))
			return true;
	return false;
}

static void want_jit_names(const struct jits *jits, const struct call_tree *tree)
{
	for (uint32_t i = 0; i < tree->sites.count; i++) {
		const struct site *site = intern_at(&tree->sites, i);

		if (site->jit)
			jit_want_name(jits_at(jits, site->jit), site->jit_address);
	}
}

/* Returns true once the JITs have told what they will of the period that has ended. */
static bool await_jits(struct periods *periods, bool may_wait)
{
	const uint64_t late_ns = clock_ns(CLOCK_MONOTONIC) - periods->start_ns;
	const struct jits *jits = &periods->samples->jits;

	if (may_wait && periods->stage == AWAITING_EVENTS && late_ns < EVENTS_DUE_NS &&
	    holds_for_any(jits, has_session))
		return false;
	vec_each (number, &jits->open)
		jit_read(jits_at(jits, *number));
	if (periods->stage == AWAITING_EVENTS)
		want_jit_names(jits, &periods->ended->tree);
	periods->stage = AWAITING_LISTS;
	return !may_wait || late_ns >= LISTS_DUE_NS || !holds_for_any(jits, jit_awaits_list);
}

/* The command may be only a wrapper, so the main program is the one in the most samples. */
static void choose_program(struct period *period)
{
	scoped_free struct object_total *totals = call_tree_by_object(&period->tree);
	struct site_names *names = &period->tree.names;
	uint64_t most = 0;

	for (size_t i = 0; totals && i < names->objects->list.len; i++) {
		const struct object *object = names->objects->list.at[i];

		if (totals[i].count <= most || !object->is_usable ||
		    !image_is_program(&object->image))
			continue;
		most = totals[i].count;
		period->profile.program = string_pool_keep(&names->texts, object->path);
	}
}

/* Of the files and the JITs that have gone, only the current period's sites still need any. */
static bool forget_the_past(struct samples *samples)
{
	struct objects *objects = samples->tracker->objects;
	scoped_free uint8_t *needs_object = calloc(objects->list.len + 1, 1);
	scoped_free uint8_t *needs_jit = calloc(samples->jits.list.len + 1, 1);
	const struct object *probed[] = { samples->probe->object, samples->probe->unprobed.object };

	if (!needs_object || !needs_jit)
		return false;
	for (uint32_t i = 0; i < samples->tree.sites.count; i++) {
		const struct site *site = intern_at(&samples->tree.sites, i);

		needs_object[MIN(site->object, objects->list.len)] = needs_jit[site->jit] = true;
	}
	for (size_t i = 0; i < ARRAY_LEN(probed); i++)
		needs_object[probed[i] ? probed[i]->number : objects->list.len] = true;
	return objects_forget(objects, needs_object) && jits_prune(&samples->jits, needs_jit);
}

void periods_name(struct periods *periods, uint64_t until_ns)
{
	struct samples *samples = periods->samples;
	struct period *period = periods->ended;
	bool ok = true;

	if (!period)
		return;
	if (periods->stage != NAMING) {
		if (!await_jits(periods, until_ns != UINT64_MAX))
			return;
		objects_make_room(samples->tracker->objects, NULL);
		ok = call_tree_date_jit_code(&period->tree);
		periods->stage = NAMING;
	}
	ok = ok && call_tree_name_until(&period->tree, &periods->named_sites, until_ns);
	if (ok && periods->named_sites < period->tree.sites.count)
		return;
	choose_program(period);
	periods->ended = NULL;
	if (!ok || !call_tree_finish(&period->tree, &period->profile) ||
	    (periods->every_ns && !forget_the_past(samples)) ||
	    !vec_push(&periods->finished, period)) {
		samples->lacked_memory = true;
		period_free(period);
		return;
	}
	vec_each (stack, &period->profile.stacks)
		period->total += stack->count;
	periods->total += period->total;
}

struct period *periods_take(struct periods *periods)
{
	struct period *first = periods->finished.len ? *periods->finished.at : NULL;

	if (first)
		memmove(periods->finished.at, periods->finished.at + 1,
			--periods->finished.len * sizeof(first));
	return first;
}
