/* Loads a tool's program again with the walker in it, or warns that it could not. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload.h"

/* At this level the verifier logs only its error, and then its statistics. */
#define LOG_STATISTICS 4
#define LOG_BYTES 65536

/* Returns the new program, or a negative errno. */
static int load_linked(const struct load_attr *tool, size_t size, const struct linked *linked,
		       char *log)
{
	struct load_attr attr = *tool;
	int result = btf_extend(&attr, tool, linked);

	if (!result) {
		attr.insns = (uintptr_t)linked->insns;
		attr.insn_count = linked->insn_count;
		attr.log = (uintptr_t)log;
		attr.log_level = LOG_STATISTICS;
		attr.log_size = LOG_BYTES;
		/* A signal interrupts the verifier. */
		do
			result = (int)real_bpf(CALL_PROG_LOAD, &attr, size);
		while (result == -EAGAIN);
		close((int)attr.btf_fd);
	}
	free((void *)attr.functions);
	free((void *)attr.lines);
	return result;
}

static int rewrite(const struct load_attr *tool, size_t size, struct linked *linked, char *log)
{
	const struct walker_code *code = &shared->code;
	int map_fds[WALKER_MAX_MAPS], result = 0;
	uint32_t opened = 0;

	while (opened < code->map_count && result >= 0) {
		result = (int)real_bpf(CALL_MAP_BY_ID, &code->map_ids[opened], sizeof(uint32_t));
		if (result >= 0)
			map_fds[opened++] = result;
	}
	if (result >= 0)
		result = link_walker(linked, tool, map_fds) ?: load_linked(tool, size, linked, log);
	while (opened)
		close(map_fds[--opened]);
	return result;
}

/* The log's last line before the statistics that is no line of source, or "". */
static const char *verifiers_reason(char *log)
{
	char *line = "";

	for (char *next; (next = strsep(&log, "\n")) && !strstr(next, "verification time");)
		if (*next && *next != ';')
			line = next;
	/* It can quote the tool's names. */
	for (char *c = line; *c; c++)
		if ((uint8_t)*c < ' ' || (uint8_t)*c > '~')
			*c = '?';
	return line;
}

static void warn_once(const struct load_attr *tool, int error, const char *reason)
{
	if (!__atomic_fetch_add(&shared->refused, 1, __ATOMIC_RELAXED))
		dprintf(STDERR_FILENO,
			"deltac: warning: the BPF program '%.16s' keeps the kernel's stacks, since %s: %s\n",
			tool->name,
			*reason ? "the verifier refuses it with the walker"
				: "it cannot be rewritten",
			*reason		  ? reason
			: error == ERANGE ? "one of its jumps would be too long"
					  : strerror(error));
}

bool program_replace(int fd, const void *attr, size_t size)
{
	struct linked linked = { 0 };
	struct load_attr tool = { 0 };
	bool is_replaced = false;
	char *log = NULL;
	int result;

	size = size < sizeof(tool) ? size : sizeof(tool);
	memcpy(&tool, attr, size);
	result = link_survey(&linked, &tool);
	if (!result || !await_state(WRAP_HAS_WALKER)) {
		result = NOTHING_TO_DO;
	} else if (result > 0) {
		/* An old loader passes no more than it knows of, which may not include BTF. */
		size = size > offsetof(struct load_attr, attach_btf_id)
			       ? size
			       : offsetof(struct load_attr, attach_btf_id);
		log = calloc(1, LOG_BYTES);
		result = log ? rewrite(&tool, size, &linked, log) : -ENOMEM;
	}
	if (result >= 0) {
		/* The verifier has run while the watcher started. */
		is_replaced = await_state(WRAP_READY) && dup3(result, fd, O_CLOEXEC) == fd;
		close(result);
	} else if (result != NOTHING_TO_DO) {
		if (log && getenv("DELTAC_LIBBPF_LOG"))
			dprintf(STDERR_FILENO, "%s", log);
		warn_once(&tool, -result, log ? verifiers_reason(log) : "");
	}
	free(log);
	free(linked.insns);
	free(linked.places);
	free(linked.roles);
	return is_replaced;
}
