/* Writes a process's hint when that has changed. */
#include "profile/hints.h"

#include <bpf/bpf.h>
#include <xxhash.h>

#include "profile/records.h"

/* Code in no file also gets the process its struct jit, while its /tmp can still be opened. */
static struct process_hint make_hint(const struct hints *hints, const struct tracked *process)
{
	struct process_hint hint = { 0 };
	struct jit *jit;

	jit = tracked_has_jit(process)
		      ? jits_at(hints->jits, jits_get(hints->jits, (pid_t)process->pid, false))
		      : NULL;
	if (jit && !jit->pipe.session)
		jit_read(jit);
	hint.has_jit_rules = jit && jit_has_rules(jit);
	return hint;
}

void hints_update(const struct hints *hints, struct tracked *process, uint64_t stack_top)
{
	struct process_start start = { stack_top, 1 };
	struct deltac_error ignored;
	struct process_hint hint;
	uint64_t hash;

	if (!process->needs_hint)
		return;
	process->needs_hint = false;
	hint = make_hint(hints, process);
	hash = XXH3_64bits(&hint, sizeof(hint));
	if (!hint.has_jit_rules || hash == process->hint_hash ||
	    (!stack_top && !process_read_start((pid_t)process->pid, &start, &ignored)))
		return;
	/* Amid exec it has no stack yet. */
	process->needs_hint = !start.code_start;
	if (start.code_start &&
	    bpf_map_update_elem(hints->map_fd, &start.stack_top, &hint, BPF_ANY) == 0)
		process->hint_hash = hash;
}

void hints_follow(const struct hints *hints)
{
	vec_each (process, &hints->tracker->all)
		hints_update(hints, process, 0);
}
