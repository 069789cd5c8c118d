/* Recognises a runtime by its file's name, and looks for flags in arguments and environment. */
#include "jit/advice.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Each keeps frame pointers whenever it names its code. */
static const struct runtime_flags {
	const char *file, *command, *flag;
} runtimes[] = {
	{ "beam.smp", "erl +JPperf true", "JPperf" },
};

/* `entry` is a file of /proc/PID with strings that end in NUL. */
static bool mentions(pid_t pid, const char *entry, const char *flag)
{
	scoped_free char *word = NULL;
	scoped_stream FILE *file = NULL;
	size_t room = 0;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, entry);
	file = fopen(path, "re");
	while (file && getdelim(&word, &room, '\0', file) > 0)
		if (strstr(word, flag))
			return true;
	return false;
}

static const char *unless_given(pid_t pid, const struct runtime_flags *runtime)
{
	return mentions(pid, "cmdline", runtime->flag) || mentions(pid, "environ", runtime->flag)
		       ? NULL
		       : runtime->command;
}

struct jit_advice jit_advice_for(const struct process *process)
{
	vec_each (mapping, &process->mappings) {
		for (size_t i = 0; mapping->path && i < ARRAY_LEN(runtimes); i++) {
			const struct runtime_flags *runtime = &runtimes[i];

			if (fnmatch(runtime->file, basename(mapping->path), 0) == 0)
				return (struct jit_advice){ true,
							    unless_given(process->tid, runtime) };
		}
	}
	return (struct jit_advice){ 0 };
}
