/*
 * At each stop, updates the shadow stack for the instruction that has just run. Then unwinds
 * one frame by the rule at the new pc, and compares the result with the true caller.
 */
#include "audit_run/check.h"

#include <sys/syscall.h>

#include "process/walker.h"
#include "tracing/abi.h"

/* An indirect jump within this many instructions of a new sp may be a long jump or a switch. */
#define SWITCH_WINDOW 64

void audited_reset(struct auditor *auditor, struct audited_thread *thread)
{
	thread->shadow.findings = &auditor->findings;
	shadow_end(&thread->shadow);
	thread->space.regions.len = 0;
	thread->pc = 0;
	thread->flow = FLOW_NEXT;
	thread->begins_exclusive = false;
	thread->since_sp_replaced = SWITCH_WINDOW;
}

static uint64_t word_at(struct auditor *auditor, uint64_t address)
{
	uint64_t word = 0;

	tracee_memory_read(&auditor->memory, address, &word, sizeof(word));
	return word;
}

/* The frame of a function that has just been entered. */
static struct shadow_frame frame_at_entry(struct auditor *auditor, const struct deltac_walk *now)
{
	const struct arch *arch = auditor->arch;
	uint64_t sp = now->regs[arch->sp];

	if (arch->link != ARCH_NO_REGISTER)
		return (struct shadow_frame){ .cfa = sp,
					      .ra = now->regs[arch->link],
					      .fp = now->regs[arch->fp] };
	return (struct shadow_frame){ .cfa = sp + 8,
				      .ra = word_at(auditor, sp),
				      .fp = now->regs[arch->fp] };
}

/* Pops the signal frame after rt_sigreturn. The handler may have changed the saved context. */
static bool leave_signal(struct auditor *auditor, struct audited_thread *thread,
			 const struct deltac_walk *now)
{
	struct shadow_frame interrupted = *shadow_top(&thread->shadow);
	struct shadow_frame faked = frame_at_entry(auditor, now);
	uint64_t sp = now->regs[auditor->arch->sp];

	shadow_return(&thread->shadow);
	if (sp == interrupted.cfa)
		return true;
	/* Go's handler makes it look as if the interrupted code had made a call. */
	faked.is_unsure = true;
	if (faked.cfa == interrupted.cfa)
		return shadow_push(&thread->shadow, faked);
	shadow_jump(&thread->shadow, now->pc, sp);
	return true;
}

/* Brings the shadow up to date with the instruction that has just run. */
static bool follow(struct auditor *auditor, struct audited_thread *thread,
		   const struct deltac_walk *now)
{
	const struct shadow_frame *top = shadow_top(&thread->shadow);
	uint64_t sp = now->regs[auditor->arch->sp];
	uint64_t pushed = auditor->arch->link == ARCH_NO_REGISTER ? 8 : 0;

	thread->since_sp_replaced =
		thread->replaces_sp ? 0 : MIN(thread->since_sp_replaced + 1, SWITCH_WINDOW);
	switch (thread->flow) {
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		thread->since_sp_replaced = SWITCH_WINDOW;
		return shadow_push(&thread->shadow,
				   (struct shadow_frame){ .cfa = thread->sp,
							  .ra = thread->pc + thread->size,
							  .fp = thread->fp });
	case FLOW_SYSCALL:
		auditor->mapping_changes += thread->changes_mappings;
		return !top || !top->is_signal || leave_signal(auditor, thread, now);
	case FLOW_RETURN:
	case FLOW_JUMP_INDIRECT:
		if (top && !top->is_signal && top->ra == now->pc && top->cfa == sp)
			shadow_return(&thread->shadow);
		else if (thread->flow == FLOW_RETURN || (top && sp + pushed > top->cfa) ||
			 (thread->since_sp_replaced < SWITCH_WINDOW &&
			  (!top || sp + pushed != top->cfa)))
			shadow_jump(&thread->shadow, now->pc, sp);
		thread->since_sp_replaced = SWITCH_WINDOW;
		return true;
	default:
		return true;
	}
}

static bool enter_handler(struct auditor *auditor, struct audited_thread *thread,
			  const struct deltac_walk *now)
{
	auditor->findings.signals++;
	return shadow_push(&thread->shadow, (struct shadow_frame){ .cfa = thread->sp,
								   .ra = thread->pc,
								   .fp = thread->fp,
								   .is_signal = true }) &&
	       shadow_push(&thread->shadow, frame_at_entry(auditor, now));
}

static void decode_site(struct auditor *auditor, uint64_t pc, struct site *site)
{
	const struct arch *arch = auditor->arch;
	uint8_t code[16] = { 0 };
	size_t size = sizeof(code);
	struct insn insn;

	while (size && !tracee_memory_read(&auditor->memory, pc, code, size))
		size--;
	decode(arch, code, size, pc, &insn);
	site->begins_exclusive = insn.exclusive == EXCLUSIVE_LOAD;
	site->flow = insn.flow;
	site->size = insn.size;
	site->replaces_sp = false;
	for (const struct effect *e = insn.effects; e < insn.effects + insn.effect_count; e++)
		site->replaces_sp |=
			effect_writes(e, arch->sp) &&
			(e->operation == OP_LOAD || (e->base != arch->sp && e->base != arch->fp));
}

/* Code that is in no file may change, so it shares one site, which is decoded at every step. */
static struct site *site_at(struct auditor *auditor, const struct audited_thread *thread,
			    uint64_t pc)
{
	const struct region *region = space_find(&thread->space, pc);
	struct findings *findings = &auditor->findings;
	struct site site = { .object = region ? region->object : NULL };
	uint32_t number;
	bool is_new;

	site.vaddr = site.object ? pc - region->bias : 0;
	number = intern_add(&findings->known, (uint64_t[2]){ (uintptr_t)site.object, site.vaddr });
	is_new = number == findings->sites.len;
	if (number == INTERN_NONE || (is_new && !vec_push(&findings->sites, site)))
		return NULL;
	if (is_new || !site.object)
		decode_site(auditor, pc, &findings->sites.at[number]);
	return &findings->sites.at[number];
}

static enum discrepancy compare(const struct arch *arch, const struct shadow_frame *truth,
				const struct deltac_walk *caller, int end)
{
	if (end == DELTAC_END_ROOT || truth->is_signal != (caller->rule.kind == DELTAC_SIGNAL))
		return IN_KIND;
	/* A handler may change the context that it returns to. */
	if (truth->is_signal)
		return IN_NOTHING;
	if (end || caller->regs[arch->sp] != truth->cfa)
		return IN_CFA;
	if (caller->pc != truth->ra)
		return IN_RA;
	return caller->known >> arch->fp & 1 && caller->regs[arch->fp] != truth->fp ? IN_FP
										    : IN_NOTHING;
}

static bool check(struct auditor *auditor, struct audited_thread *thread, struct walker *walker,
		  struct site *site)
{
	const struct shadow_frame *truth = shadow_top(&thread->shadow);
	const struct deltac_walk before = walker->walk;
	const struct deltac_rule *rule = &walker->walk.rule;
	int end = walker_step_by_rule(walker);
	enum discrepancy discrepancy;
	bool has_rule = rule->kind != DELTAC_NONE && rule->kind != DELTAC_UNSUPPORTED;

	if (!has_rule || !truth) {
		site->counts[!has_rule						 ? HAD_NO_RULE
			     : end == DELTAC_END_ROOT && thread->shadow.has_root ? WAS_RIGHT
										 : WAS_UNCHECKED]++;
		return true;
	}
	discrepancy = compare(auditor->arch, truth, &walker->walk, end);
	if (discrepancy == IN_NOTHING) {
		site->counts[WAS_RIGHT]++;
		return true;
	}
	if (!site->discrepancy) {
		site->rule = *table_lookup(&site->object->rules.blob.table, site->vaddr);
		if (rule->cfa.form == DELTAC_CFA_REGISTER && discrepancy == IN_CFA)
			site->cfa_error = (int64_t)(before.regs[rule->cfa.reg] + rule->cfa.offset -
						    truth->cfa);
		site->discrepancy = discrepancy == IN_CFA && end && !site->cfa_error &&
						    rule->cfa.form == DELTAC_CFA_REGISTER
					    ? IN_RA
					    : discrepancy;
	}
	return shadow_add_mismatch(&thread->shadow, site - auditor->findings.sites.at,
				   end == DELTAC_END_ROOT);
}

static bool refresh_mappings(struct auditor *auditor, struct audited_thread *thread, uint64_t pc,
			     struct deltac_error *err)
{
	struct process_start start;

	if (thread->seen_changes == auditor->mapping_changes && space_find(&thread->space, pc))
		return true;
	thread->seen_changes = auditor->mapping_changes;
	if (!space_read(&thread->space, auditor->objects, (pid_t)thread->tid, err) ||
	    !process_read_start((pid_t)thread->tid, &start, err))
		return err->code == DELTAC_INVALID; /* it was killed meanwhile */
	thread->stack_top = start.stack_top;
	return true;
}

bool audited_step(struct auditor *auditor, struct audited_thread *thread, bool entered_handler,
		  struct deltac_error *err)
{
	const struct arch *arch = auditor->arch;
	struct walker walker = { .space = &thread->space,
				 .objects = auditor->objects,
				 .read = tracee_memory_read,
				 .context = &auditor->memory };
	const struct deltac_walk *now = &walker.walk;
	uint64_t registers[REGISTER_WORDS], number;
	struct site *site;

	errno = 0;
	if (!tracee_registers((pid_t)thread->tid, registers))
		return errno == ESRCH || fail(err, DELTAC_UNSUITABLE, "it runs 32-bit code");
	tracee_memory_reset(&auditor->memory, (pid_t)thread->tid);
	walker_start(&walker, arch, registers, thread->stack_top);
	auditor->findings.steps++;
	/* The thread has not moved: a rep instruction is repeating, or a system call restarting. */
	if (now->pc == thread->pc && now->regs[arch->sp] == thread->sp)
		return true;
	if (!(entered_handler ? enter_handler(auditor, thread, now) : follow(auditor, thread, now)))
		return fail_memory(err);
	if (!refresh_mappings(auditor, thread, now->pc, err))
		return false;
	site = site_at(auditor, thread, now->pc);
	if (!site)
		return fail_memory(err);

	number = now->regs[trace_abi_of(arch)->syscall_number];
	thread->changes_mappings =
		number == SYS_munmap || number == SYS_mmap || number == SYS_mremap;
	thread->pc = now->pc;
	thread->sp = now->regs[arch->sp];
	thread->fp = now->regs[arch->fp];
	thread->flow = site->flow;
	thread->size = site->size;
	thread->replaces_sp = site->replaces_sp;
	thread->begins_exclusive = site->begins_exclusive;
	return check(auditor, thread, &walker, site) || fail_memory(err);
}
