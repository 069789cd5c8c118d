/* The BPF half of unwinder.c, run by BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <deltac/unwind.bpf.h>

#include "unwinder.h"

char licence[] SEC("license") = "Dual MIT/GPL";

#define ARRAY_OF(name, value_type, count)         \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, count);       \
		__type(key, __u32);               \
		__type(value, value_type);        \
	} name SEC(".maps")

ARRAY_OF(questions, struct question, QUESTIONS);
ARRAY_OF(results, struct result, 1);
ARRAY_OF(stacks, struct deltac_stack, 1);

struct run {
	__u64 file;
	struct result result;
};

/* In the table itself, without the cache of rules. */
__attribute__((noinline)) int look_up_rule(__u64 file, __u64 address, struct deltac_rule *rule)
{
	const struct deltac_native_header *header;
	void *table;

	if (deltac_is_otel())
		return deltac_otel_lookup(file, address, rule);
	table = bpf_map_lookup_elem(&deltac_tables, &file);
	header = deltac_native_head(table, file);
	if (header && rule)
		deltac_native_search(table, header, address, rule);
	return 0;
}

static long ask(__u32 index, struct run *run)
{
	const struct question *question = bpf_map_lookup_elem(&questions, &index);
	struct deltac_rule rule = {};

	if (!question)
		return 1;
	look_up_rule(run->file, question->masked_address ^ run->result.answer, &rule);
	run->result.answer = answer_of(&rule);
	run->result.wrong += run->result.answer != question->answer;
	return 0;
}

static long walk(__u32 index, struct run *run)
{
	__u32 zero = 0;
	struct deltac_stack *stack = bpf_map_lookup_elem(&stacks, &zero);

	if (!stack)
		return 1;
	run->result.wrong += deltac_unwind(stack, 0) != DELTAC_END_ROOT;
	run->result.frames += stack->depth;
	return 0;
}

static __always_inline int measure(const struct job *job, __u32 count, void *body)
{
	struct run run = { .file = job->file };
	__u64 start = bpf_ktime_get_ns();
	__u32 zero = 0;

	bpf_loop(count, body, &run, 0);
	run.result.ns = bpf_ktime_get_ns() - start;
	return bpf_map_update_elem(&results, &zero, &run.result, BPF_ANY) != 0;
}

SEC("raw_tp")
int look_up(const struct job *job)
{
	return measure(job, QUESTIONS, ask);
}

SEC("raw_tp")
int unwind(const struct job *job)
{
	return measure(job, WALKS, walk);
}
