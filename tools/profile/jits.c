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
	intern_free(&jits->pids);
	vec_free(&jits->by_pid);
}

static uint32_t add_jit(struct jits *jits, pid_t pid)
{
	struct jit *jit;

	if (!vec_reserve(&jits->list, 1) || !vec_reserve(&jits->open, 1) ||
	    !(jit = jit_new(pid, jits->warn)))
		return 0;
	jits->list.at[jits->list.len++] = (struct followed_jit){ .jit = jit };
	return jits->open.at[jits->open.len++] = jits->list.len;
}

uint32_t jits_get(struct jits *jits, pid_t pid, bool is_sampled)
{
	uint32_t index, *number;

	jits->pids.item_size = sizeof(pid);
	index = vec_reserve(&jits->by_pid, 1) ? intern_add(&jits->pids, &pid) : INTERN_NONE;
	if (index == INTERN_NONE)
		return 0;
	if (index == jits->by_pid.len)
		jits->by_pid.at[jits->by_pid.len++] = 0;
	number = &jits->by_pid.at[index];
	if (!jits_at(jits, *number))
		*number = add_jit(jits, pid);
	if (*number)
		jits->list.at[*number - 1].is_sampled |= is_sampled;
	return *number;
}

static void close_jit(struct jits *jits, size_t open_index)
{
	struct followed_jit *followed = &jits->list.at[jits->open.at[open_index] - 1];

	if (followed->is_sampled) {
		jit_finish(followed->jit);
	} else {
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
		if (followed->is_sampled)
			jit_read(followed->jit);
	}
}

void jits_finish(struct jits *jits)
{
	while (jits->open.len)
		close_jit(jits, jits->open.len - 1);
}
