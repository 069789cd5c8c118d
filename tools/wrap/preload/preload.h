/*
 * The library that `deltac wrap` preloads into a tool. It needs only libc, since the tool may have
 * a libbpf of its own. interpose.c and exec.c take over libc's functions, and call the rest.
 */
#ifndef WRAP_PRELOAD_H
#define WRAP_PRELOAD_H

#include <stddef.h>
#include <sys/types.h>

#include "wrap/shared.h"

#define EXPORT __attribute__((visibility("default")))

/* bpf(2)'s commands and their arguments, as far as they matter here. */
enum {
	CALL_LOOKUP = 1,
	CALL_DELETE = 3,
	CALL_NEXT_KEY,
	CALL_PROG_LOAD,
	CALL_MAP_BY_ID = 14,
	CALL_INFO,
	CALL_BTF_LOAD = 18,
	CALL_LOOKUP_AND_DELETE = 21,
	CALL_LINK_CREATE = 28,
};

struct element_attr {
	uint32_t map_fd, padding;
	uint64_t key, value, flags;
};

struct load_attr {
	uint32_t type, insn_count;
	uint64_t insns, licence;
	uint32_t log_level, log_size;
	uint64_t log;
	uint32_t kernel_version, flags;
	char name[16];
	uint32_t interface, attach_type, btf_fd, function_size;
	uint64_t functions;
	uint32_t function_count, line_size;
	uint64_t lines;
	uint32_t line_count, attach_btf_id, attach_fd, relocation_count;
	uint64_t fd_array;
	uint8_t later[384]; /* what newer kernels add is passed on as it is */
};

/* From exec.c. NULL if wrap's memory could not be mapped. */
extern struct wrap_shared *shared;

/* From requests.c. Waits for that state or a later one. False if that is WRAP_ABSENT. */
bool await_state(enum wrap_state wanted);
/* Waits for rules for a file that is about to be probed or run, and for its libraries. */
void await_rules(const char *path);

/* From interpose.c. These two reach the kernel, and return a negative errno on failure. */
long real_bpf(int command, const void *attr, size_t size);
long real_info(int fd, void *info, uint32_t size);

/*
 * From shadow_maps.c. BPF cannot write to a stack map, so each gets a hash map of the same sizes as
 * its shadow, which has the stacks with our IDs. The tool sees the two as one.
 */
/* Makes it if need be. -ENOENT for another kind of map, and for one of build IDs. */
int shadow_of(int map_fd);
long shadow_element_call(int command, const struct element_attr *attr, size_t size);

/* From link.c: a tool's program with the walker's functions after its own. */
struct linked {
	struct bpf_insn *insns;
	uint32_t insn_count, tool_count;
	/* By the index of an instruction of the tool's, and then of the walker's: its new index. */
	uint32_t *places;
	uint8_t *roles; /* by the same index: enum role */
	bool uses[WALKER_MAX_FUNCTIONS];
};

enum role {
	ROLE_FUNCTION_START = 1,
	ROLE_JUMP_TARGET = 2,
	ROLE_USER_STACK = 4, /* a call of either helper, which may ask for a user stack */
};

#define NOTHING_TO_DO INT_MIN

/* Sets `roles`. Returns the number of calls to replace, or a negative errno. */
int link_survey(struct linked *linked, const struct load_attr *tool);
/* map_fds are of the walker's maps. Returns 0, NOTHING_TO_DO or a negative errno. */
int link_walker(struct linked *linked, const struct load_attr *tool, const int *map_fds);

/*
 * From btf.c. Gives `attr`, a copy of the tool's, BTF and records of functions and lines that
 * cover the linked program. The caller closes and frees these three, also after a failure.
 */
int btf_extend(struct load_attr *attr, const struct load_attr *tool, const struct linked *linked);

/* From program.c. fd is the tool's program as it is, and becomes the rewritten one if it can. */
bool program_replace(int fd, const void *attr, size_t size);

#endif
