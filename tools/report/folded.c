/* Writes folded stacks, one to a line: COMMAND;ROOT;...;LEAF COUNT */
#include <inttypes.h>

#include "report/chains.h"
#include "report/formats.h"

static void write_label(const char *name, enum label_kind kind, const struct profile_frame *frame,
			FILE *out)
{
	static const char *const marks[] = {
		[LABEL_GUESS] = "fp", [LABEL_KERNEL] = "k",	  [LABEL_INLINED] = "i",
		[LABEL_JIT] = "j",    [LABEL_INTERPRETED] = NULL,
	};
	const char *mark = kind == LABEL_INTERPRETED ? frame->language : marks[kind];

	for (; *name; name++) {
		if (*name == ';')
			fputs("\\x3b", out);
		else
			putc(*name, out);
	}
	if (mark)
		fprintf(out, "_[%s]", mark);
}

bool folded_write(const struct profile *profile, FILE *out, struct deltac_error *err)
{
	scoped(chains_free) struct chains chains = { 0 };

	if (!chains_build(&chains, profile, write_label))
		return fail_memory(err);
	vec_each (chain, &chains.list) {
		for (size_t level = 0; level < chain->len; level++) {
			fputs(chains.labels.at[chain_label(&chains, chain, level)], out);
			putc(level + 1 < chain->len ? ';' : ' ', out);
		}
		fprintf(out, "%" PRIu64 "\n", chain->count);
	}
	return report_flush(out, err);
}
