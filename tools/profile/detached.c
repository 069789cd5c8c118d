/* Spots an exec that is followed by an exit and no mapping, and lists the children since. */
#include "profile/detached.h"

#include <stdio.h>
#include <string.h>

void detached_free(struct detached *detached)
{
	vec_free(&detached->unfinished);
	vec_free(&detached->waiting);
}

bool detached_note(struct detached *detached, const struct change *change)
{
	struct exec exec = { 0 };

	for (size_t i = 0; i < detached->unfinished.len && !exec.pid; i++) {
		if (detached->unfinished.at[i].pid != change->pid)
			continue;
		exec = detached->unfinished.at[i];
		detached->unfinished.at[i] = detached->unfinished.at[--detached->unfinished.len];
	}
	if (change->type == CHANGE_EXEC) {
		exec = (struct exec){ .pid = change->pid, .time_ns = change->time_ns };
		memcpy(exec.command, change->command, sizeof(exec.command));
		detached->failures += !vec_push(&detached->unfinished, exec);
	}
	if (change->type != CHANGE_EXIT || !exec.pid)
		return false;
	if (!detached->count++)
		memcpy(detached->first_command, exec.command, sizeof(exec.command));
	detached->failures += !vec_push(&detached->waiting, exec);
	return true;
}

/* The caller frees the text, which is NULL if the file is empty or has gone. */
static char *read_text(const char *path)
{
	scoped_stream FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t room = 0;

	if (file && getdelim(&text, &room, '\0', file) > 0)
		return text;
	free(text);
	return NULL;
}

bool list_children_since(pid_t pid, uint64_t time_ns, pid_vec *children)
{
	uint64_t boot_time_ns = time_ns + clock_ns(CLOCK_BOOTTIME);
	uint64_t since =
		(boot_time_ns - clock_ns(CLOCK_MONOTONIC)) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	scoped_free u64_vec tids = { 0 };
	struct deltac_error ignored;
	char path[64];

	list_threads(pid, &tids, &ignored);
	vec_each (tid, &tids) {
		scoped_free char *text = NULL;
		pid_t child;

		snprintf(path, sizeof(path), "/proc/%d/task/%d/children", pid, (pid_t)*tid);
		text = read_text(path);
		for (char *at = text; at && (child = (pid_t)strtol(at, &at, 10));)
			if (process_stat_field(child, STAT_START_TIME) >= since &&
			    !vec_push(children, child))
				return false;
	}
	return true;
}
