/* Finds a process's struct jit by its ID, and decides when each is read and closed. */
#include "profile/jits.h"

#include <signal.h>

/* This is how exactly the lines of a perf map, which have no times, are dated. */
#define READ_INTERVAL_NS 50000000

void jits_free(struct jits *jits)
{
	vec_each (followed, &jits->list)
		jit_free(followed->jit);
	vec_free(&jits->list);
	vec_free(&jits->open);
	vec_free(&jits->spare);
	intern_free(&jits->pids);
	vec_free(&jits->by_pid);
}

/* Where the process's number is kept. Valid until the next call; NULL without memory. */
static uint32_t *number_of(struct jits *jits, pid_t pid)
{
	uint32_t index;

	jits->pids.item_size = sizeof(pid);
	index = vec_reserve(&jits->by_pid, 1) ? intern_add(&jits->pids, &pid) : INTERN_NONE;
	if (index == jits->by_pid.len)
		jits->by_pid.at[jits->by_pid.len++] = 0;
	return index == INTERN_NONE ? NULL : &jits->by_pid.at[index];
}

static uint32_t add_jit(struct jits *jits, pid_t pid, pid_t parent_pid, uint64_t forked_ns)
{
	struct jit *parent = parent_pid ? jits_at(jits, jits_get(jits, parent_pid, false)) : NULL;
	uint32_t *number = number_of(jits, pid);
	struct jit *jit;

	if (!number || !vec_reserve(&jits->list, 1) || !vec_reserve(&jits->open, 1) ||
	    !(jit = jit_new_child(pid, jits->warn, parent, forked_ns)))
		return 0;
	*number = jits->spare.len ? jits->spare.at[--jits->spare.len] : ++jits->list.len;
	jits->list.at[*number - 1] = (struct followed_jit){ .jit = jit };
	return jits->open.at[jits->open.len++] = *number;
}

uint32_t jits_get(struct jits *jits, pid_t pid, bool is_sampled)
{
	const uint32_t *known = number_of(jits, pid);
	uint32_t number = known ? *known : 0;

	if (!jits_at(jits, number))
		number = add_jit(jits, pid, jit_forked_from(pid), 0);
	if (number)
		jits->list.at[number - 1].is_sampled |= is_sampled;
	return number;
}

void jits_fork(struct jits *jits, pid_t pid, pid_t parent, uint64_t time_ns)
{
	/* At once, to tell the parent's entries from before the fork from those after it. */
	jit_read(jits_at(jits, add_jit(jits, pid, parent, time_ns)));
}

static void close_jit(struct jits *jits, size_t open_index)
{
	struct followed_jit *followed = &jits->list.at[jits->open.at[open_index] - 1];

	if (followed->is_sampled || followed->jit->references > 1)
		jit_finish(followed->jit);
	if (!followed->is_sampled) {
		jit_free(followed->jit);
		followed->jit = NULL;
	}
	jits->open.at[open_index] = jits->open.at[--jits->open.len];
}

void jits_forget(struct jits *jits, pid_t pid)
{
	uint32_t index = jits->by_pid.len ? intern_find(&jits->pids, &pid) : INTERN_NONE;

	if (index == INTERN_NONE)
		return;
	for (size_t i = jits->open.len; i--;)
		if (jits->open.at[i] == jits->by_pid.at[index])
			close_jit(jits, i);
	jits->by_pid.at[index] = 0;
}

void jits_follow(struct jits *jits, uint64_t now_ns)
{
	if (now_ns - jits->read_ns < READ_INTERVAL_NS)
		return;
	jits->read_ns = now_ns;
	for (size_t i = jits->open.len; i--;) {
		struct followed_jit *followed = &jits->list.at[jits->open.at[i] - 1];

		/* One more round gives its last samples time to arrive. */
		if (followed->was_gone) {
			close_jit(jits, i);
			continue;
		}
		followed->was_gone = kill(followed->jit->pid, 0) != 0 && errno == ESRCH;
		jit_read(followed->jit);
	}
}

void jits_finish(struct jits *jits)
{
	while (jits->open.len)
		close_jit(jits, jits->open.len - 1);
}

bool jits_prune(struct jits *jits, uint8_t *is_needed)
{
	intern_free(&jits->pids);
	jits->pids = INTERN_OF(pid_t);
	jits->by_pid.len = jits->spare.len = 0;
	vec_each (open, &jits->open) {
		uint32_t *number = number_of(jits, jits_at(jits, *open)->pid);

		if (!number)
			return false;
		*number = *open;
		is_needed[*open] = true;
	}
	for (uint32_t number = 1; number <= jits->list.len; number++) {
		if (is_needed[number])
			continue;
		jit_free(jits_at(jits, number));
		jits->list.at[number - 1].jit = NULL;
		if (!vec_push(&jits->spare, number))
			return false;
	}
	return true;
}
