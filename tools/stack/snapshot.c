/* What the stacks of a live process and of a core have in common. */
#include "stack/snapshot.h"

void thread_free(struct thread_stack *thread)
{
	vec_free(&thread->frames);
	vec_free(&thread->script);
}

void snapshot_free(struct snapshot *snapshot)
{
	vec_each (thread, &snapshot->threads)
		thread_free(thread);
	vec_free(&snapshot->threads);
	script_names_free(&snapshot->names);
	jit_free(snapshot->jit);
	space_free(&snapshot->space);
}

void thread_walk(struct snapshot *snapshot, struct thread_stack *thread, struct walker *walker,
		 uint64_t thread_pointer)
{
	scoped_free u64_vec sps = { 0 };

	thread->frames.len = thread->script.len = 0;
	walker->sps = &sps;
	walker_run(walker, &thread->frames, SNAPSHOT_MAX_FRAMES);
	thread->end = walker->walk.end;
	/* This walk will be repeated, and the wanted file may not be read yet. */
	if (walker->wanted && *walker->wanted)
		thread_pointer = 0;
	if (thread_pointer && !script_read(walker, &thread->frames, thread_pointer,
					   SNAPSHOT_MAX_FRAMES, &thread->script, &snapshot->names))
		thread->end = DELTAC_END_TOO_DEEP;
	script_place(walker, &thread->frames, &thread->script);
	walker->sps = NULL;
}
