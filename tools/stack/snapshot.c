/* What the stacks of a live process and of a core have in common. */
#include "stack/snapshot.h"

void thread_free(struct thread_stack *thread)
{
	vec_free(&thread->frames);
}

void snapshot_free(struct snapshot *snapshot)
{
	vec_each (thread, &snapshot->threads)
		thread_free(thread);
	vec_free(&snapshot->threads);
	frame_names_free(&snapshot->names);
	free(snapshot->memo);
	jit_free(snapshot->jit);
	space_free(&snapshot->space);
}

void thread_walk(struct snapshot *snapshot, struct thread_stack *thread, struct walker *walker,
		 uint64_t thread_pointer)
{
	thread->frames.len = 0;
	walker->thread_pointer = thread_pointer;
	walker->names = &snapshot->names;
	walker->memo = snapshot->memo;
	walker_run(walker, &thread->frames, SNAPSHOT_MAX_FRAMES);
	thread->end = walker->walk.end;
	thread->is_in_runtime = walker->has_met_runtime;
	snapshot->wants_runtimes = walker->wants_runtimes;
	/* It only saves time. */
	if (walker->has_met_runtime && !snapshot->memo)
		snapshot->memo = calloc(1, sizeof(*snapshot->memo));
}
