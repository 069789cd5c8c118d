/*
 * Appends the walker's functions to a tool's instructions, and puts this before each call of a
 * helper that may ask for a user stack:
 *
 *		if flags & BPF_F_USER_STACK goto ours
 *		goto helper
 *	ours:	if map != A goto +4		; these three once for each stack map A,
 *		r4 = the shadow of A		; and not for bpf_get_stack
 *		call the walker's entry
 *		goto past the helper
 *	helper:
 *
 * So a kernel stack is still taken from the tool's own frame, into the tool's own map.
 */
#include <errno.h>
#include <stdlib.h>

#include "preload.h"

#define HELPER_GET_STACKID 27
#define HELPER_GET_STACK 67
#define CLASS_JMP32 6
#define CLASS_ALU64 7
#define CALL_OF_FUNCTION 1
/* The kernel's limit for a program. */
#define MAX_MAPS 64

struct stack_maps {
	struct {
		int fd, shadow_fd;
	} maps[MAX_MAPS];
	uint32_t count;
};

static bool is_jump_class(const struct bpf_insn *insn)
{
	return BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == CLASS_JMP32;
}

static bool names_function(const struct bpf_insn *insn)
{
	return insn_is_load(insn, LOAD_FUNCTION) ||
	       (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == CALL_OF_FUNCTION);
}

static bool has_wide_distance(const struct bpf_insn *insn)
{
	return names_function(insn) || insn->code == (CLASS_JMP32 | BPF_JA);
}

/* Does it lead to another instruction, by a distance? */
static bool has_target(const struct bpf_insn *insn)
{
	return names_function(insn) || (is_jump_class(insn) && BPF_OP(insn->code) != BPF_CALL &&
					BPF_OP(insn->code) != BPF_EXIT);
}

static uint32_t target_of(const struct bpf_insn *insns, uint32_t at)
{
	return at + 1 + (has_wide_distance(&insns[at]) ? insns[at].imm : insns[at].off);
}

static bool calls_helper(const struct bpf_insn *insn, int helper)
{
	return insn->code == (BPF_JMP | BPF_CALL) && !insn->src_reg && insn->imm == helper;
}

static unsigned int flags_register(const struct bpf_insn *call)
{
	return call->imm == HELPER_GET_STACK ? BPF_REG_4 : BPF_REG_3;
}

/* False only if the call's basic block sets the flags to a constant without that bit. */
static bool may_ask_for_user_stack(const struct linked *linked, const struct bpf_insn *insns,
				   uint32_t at)
{
	const unsigned int flags = flags_register(&insns[at]);

	while (!(linked->roles[at] & (ROLE_JUMP_TARGET | ROLE_FUNCTION_START))) {
		const struct bpf_insn *insn = &insns[--at];

		if (insn->dst_reg == flags && !insn->off &&
		    (insn->code == (BPF_ALU | BPF_MOV) || insn->code == (CLASS_ALU64 | BPF_MOV)))
			return insn->imm & BPF_F_USER_STACK;
		if (insn->dst_reg == flags || insn->src_reg == flags || is_jump_class(insn))
			break;
	}
	return true;
}

/* The kernel has accepted the program, so all its targets lie within it. */
int link_survey(struct linked *linked, const struct load_attr *tool)
{
	const struct bpf_insn *insns = (const void *)tool->insns;
	bool has_jump_table = false;
	int calls = 0;

	linked->tool_count = tool->insn_count;
	linked->roles = calloc((size_t)tool->insn_count + WALKER_MAX_INSNS, 1);
	if (!linked->roles)
		return -ENOMEM;
	linked->roles[0] = ROLE_FUNCTION_START;
	for (uint32_t at = 0; at < tool->insn_count; at++) {
		has_jump_table |= insns[at].code == (BPF_JMP | BPF_JA | BPF_X);
		if (has_target(&insns[at]))
			linked->roles[target_of(insns, at)] |=
				names_function(&insns[at]) ? ROLE_FUNCTION_START : ROLE_JUMP_TARGET;
	}
	for (uint32_t at = 0; at < tool->insn_count; at++) {
		if ((calls_helper(&insns[at], HELPER_GET_STACK) ||
		     calls_helper(&insns[at], HELPER_GET_STACKID)) &&
		    may_ask_for_user_stack(linked, insns, at)) {
			linked->roles[at] |= ROLE_USER_STACK;
			calls++;
		}
	}
	/* These hold instructions' indices where they cannot be changed. */
	return calls && (has_jump_table || tool->relocation_count) ? -EOPNOTSUPP : calls;
}

static int find_stack_maps(struct stack_maps *found, const struct load_attr *tool)
{
	const struct bpf_insn *insns = (const void *)tool->insns;

	for (const struct bpf_insn *insn = insns; insn < insns + tool->insn_count; insn++) {
		int fd = insn_is_load(insn, LOAD_MAP_INDEX)
				 ? ((const int *)tool->fd_array)[insn->imm]
			 : insn_is_load(insn, LOAD_MAP_FD) ? insn->imm
							   : -1;
		int shadow_fd = fd < 0 ? -ENOENT : shadow_of(fd);
		uint32_t i = 0;

		if (shadow_fd == -ENOENT)
			continue;
		if (shadow_fd < 0)
			return shadow_fd;
		while (i < found->count && found->maps[i].shadow_fd != shadow_fd)
			i++;
		if (i == found->count && i < MAX_MAPS)
			found->maps[found->count++] = (typeof(*found->maps)){ fd, shadow_fd };
	}
	return 0;
}

/* The verifier refuses code that nothing leads to. NOLINTNEXTLINE(misc-no-recursion) */
static void use_function(struct linked *linked, uint32_t index)
{
	const struct walker_code *code = &shared->code;

	if (linked->uses[index])
		return;
	linked->uses[index] = true;
	for (uint32_t at = code->functions[index].start; at < code->functions[index].end; at++)
		for (uint32_t i = 0; names_function(&code->insns[at]) && i < code->function_count;
		     i++)
			if (code->functions[i].start == target_of(code->insns, at))
				use_function(linked, i);
}

static enum walker_entry entry_for(const struct bpf_insn *call)
{
	return call->imm == HELPER_GET_STACK ? ENTRY_STACK : ENTRY_STACKID;
}

/* How many instructions go before this one of the tool's. */
static uint32_t detour_length(const struct linked *linked, const struct bpf_insn *insns,
			      uint32_t at, const struct stack_maps *stack_maps)
{
	if (!(linked->roles[at] & ROLE_USER_STACK))
		return 0;
	if (entry_for(&insns[at]) == ENTRY_STACK)
		return 4;
	return stack_maps->count ? 2 + 7 * stack_maps->count : 0;
}

static void place_all(struct linked *linked, const struct bpf_insn *insns,
		      const struct stack_maps *stack_maps)
{
	const struct walker_code *code = &shared->code;

	for (uint32_t at = 0; at < linked->tool_count; at++) {
		uint32_t detour = detour_length(linked, insns, at, stack_maps);

		if (detour)
			use_function(linked, code->entries[entry_for(&insns[at])]);
		linked->places[at] = linked->insn_count;
		linked->insn_count += detour + 1;
	}
	for (uint32_t i = 0; i < code->function_count; i++)
		for (uint32_t at = code->functions[i].start;
		     linked->uses[i] && at < code->functions[i].end; at++)
			linked->places[linked->tool_count + at] = linked->insn_count++;
}

/* Copies insns[at], whose places begin at `places`, to `to`. False if a jump no longer reaches. */
static bool move_insn(struct linked *linked, uint32_t to, const struct bpf_insn *insns, uint32_t at,
		      const uint32_t *places)
{
	struct bpf_insn *insn = &linked->insns[to];
	int32_t distance;

	*insn = insns[at];
	if (!has_target(insn))
		return true;
	distance = (int32_t)(places[target_of(insns, at)] - to - 1);
	if (has_wide_distance(insn))
		insn->imm = distance;
	else
		insn->off = (int16_t)distance;
	return has_wide_distance(insn) || insn->off == distance;
}

static struct bpf_insn *put_map(struct bpf_insn *to, unsigned int reg, int fd)
{
	*to = (struct bpf_insn){ BPF_LD | BPF_IMM | BPF_DW, reg, LOAD_MAP_FD, 0, fd };
	return to + 2;
}

static struct bpf_insn *put_jump(struct bpf_insn *to, const struct bpf_insn *target)
{
	*to = (struct bpf_insn){ BPF_JMP | BPF_JA, .off = (int16_t)(target - to - 1) };
	return to + 1;
}

/* Fills the room from `to` up to the helper's call. */
static void put_detour(const struct linked *linked, struct bpf_insn *to,
		       const struct bpf_insn *helper, const struct stack_maps *stack_maps)
{
	const struct walker_code *code = &shared->code;
	const uint32_t start = code->functions[code->entries[entry_for(helper)]].start;
	const struct bpf_insn *entry = linked->insns + linked->places[linked->tool_count + start];

	*to++ = (struct bpf_insn){ BPF_JMP | BPF_JSET, flags_register(helper), 0, 1,
				   BPF_F_USER_STACK };
	to = put_jump(to, helper);
	for (uint32_t i = 0; to < helper; i++) {
		if (entry_for(helper) == ENTRY_STACKID) {
			to = put_map(to, BPF_REG_0, stack_maps->maps[i].fd);
			*to++ = (struct bpf_insn){ BPF_JMP | BPF_JNE | BPF_X, BPF_REG_2, BPF_REG_0,
						   4, 0 };
			to = put_map(to, BPF_REG_4, stack_maps->maps[i].shadow_fd);
		}
		*to = (struct bpf_insn){ BPF_JMP | BPF_CALL, 0, CALL_OF_FUNCTION, 0,
					 (int32_t)(entry - to - 1) };
		to = put_jump(to + 1, helper + 1);
	}
}

static void put_function(struct linked *linked, const struct walker_function *function,
			 const int *map_fds)
{
	const uint32_t *places = linked->places + linked->tool_count;

	for (uint32_t at = function->start; at < function->end; at++) {
		struct bpf_insn *insn = &linked->insns[places[at]];

		move_insn(linked, places[at], shared->code.insns, at, places);
		if (insn_is_load(insn, LOAD_MAP_FD) || insn_is_load(insn, LOAD_MAP_VALUE))
			insn->imm = map_fds[insn->imm];
	}
}

int link_walker(struct linked *linked, const struct load_attr *tool, const int *map_fds)
{
	const struct bpf_insn *insns = (const void *)tool->insns;
	const struct walker_code *code = &shared->code;
	struct stack_maps stack_maps = { 0 };
	int status = find_stack_maps(&stack_maps, tool);

	if (status)
		return status;
	linked->places = calloc((size_t)tool->insn_count + code->insn_count, sizeof(uint32_t));
	if (!linked->places)
		return -ENOMEM;
	place_all(linked, insns, &stack_maps);
	if (linked->insn_count == tool->insn_count)
		return NOTHING_TO_DO;
	linked->insns = calloc(linked->insn_count, sizeof(*linked->insns));
	if (!linked->insns)
		return -ENOMEM;
	for (uint32_t at = 0; at < tool->insn_count; at++) {
		uint32_t detour = detour_length(linked, insns, at, &stack_maps);
		struct bpf_insn *to = &linked->insns[linked->places[at]];

		if (!move_insn(linked, linked->places[at] + detour, insns, at, linked->places))
			return -ERANGE;
		if (detour)
			put_detour(linked, to, to + detour, &stack_maps);
	}
	for (uint32_t i = 0; i < code->function_count; i++)
		if (linked->uses[i])
			put_function(linked, &code->functions[i], map_fds);
	return 0;
}
