/* What both halves of the unwinder's benchmark share. */
#ifndef BENCH_UNWINDER_H
#define BENCH_UNWINDER_H

#include <deltac/rule.h>

#define QUESTIONS (1U << 18)
#define WALKS 1000

/* The address is masked by the answer before it, so that look-ups cannot overlap. */
struct question {
	__u32 masked_address, answer;
};

/* The context of a run. */
struct job {
	__u64 file;
};

struct result {
	__u64 ns, wrong, frames;
	__u32 answer, zero;
};

DELTAC_INLINE __u32 answer_of(const struct deltac_rule *rule)
{
	return (__u32)rule->cfa.offset << 8 | rule->cfa.reg << 3 | rule->kind;
}

#endif
