/* Pairs each thread's going to sleep with its waking. */
#include "profile/waits.h"

void waits_free(struct waits *waits)
{
	intern_free(&waits->threads);
	vec_free(&waits->by_thread);
}

bool waits_begin(struct waits *waits, pid_t tid, uint32_t stack, uint64_t time_ns)
{
	uint32_t number;

	waits->threads.item_size = sizeof(tid);
	number =
		vec_reserve(&waits->by_thread, 1) ? intern_add(&waits->threads, &tid) : INTERN_NONE;
	if (number == INTERN_NONE)
		return false;
	waits->by_thread.len = waits->threads.count;
	waits->by_thread.at[number] = (struct wait){ time_ns, stack };
	return true;
}

static bool end_wait(struct wait *wait, uint64_t time_ns, struct call_tree *tree)
{
	uint64_t since_ns = wait->since_ns;

	wait->since_ns = 0;
	return !since_ns || time_ns <= since_ns ||
	       call_tree_count(tree, wait->stack, since_ns, time_ns - since_ns);
}

bool waits_end(struct waits *waits, pid_t tid, uint64_t time_ns, struct call_tree *tree)
{
	uint32_t number = waits->by_thread.len ? intern_find(&waits->threads, &tid) : INTERN_NONE;

	return number == INTERN_NONE || end_wait(&waits->by_thread.at[number], time_ns, tree);
}

bool waits_end_all(struct waits *waits, uint64_t time_ns, struct call_tree *tree)
{
	vec_each (wait, &waits->by_thread)
		if (!end_wait(wait, time_ns, tree))
			return false;
	return true;
}

bool waits_carry_over(struct waits *waits, uint64_t time_ns, struct call_tree *ended,
		      struct call_tree *next)
{
	scoped(waits_free) struct waits old = *waits;

	*waits = (struct waits){ 0 };
	for (uint32_t i = 0; i < old.by_thread.len; i++) {
		struct wait *wait = &old.by_thread.at[i];
		const uint64_t since_ns = MAX(wait->since_ns, time_ns);
		uint32_t stack;

		if (!wait->since_ns)
			continue;
		stack = call_tree_copy(next, ended, wait->stack);
		if (stack == INTERN_NONE || !end_wait(wait, time_ns, ended) ||
		    !waits_begin(waits, *(const pid_t *)intern_at(&old.threads, i), stack,
				 since_ns))
			return false;
	}
	return true;
}
