/* Numbers the distinct labels in sorted order, so that chains sort and merge by integers. */
#include "report/chains.h"

#include <string.h>

#include "base/text.h"
#include "report/formats.h"

/* One occurrence of a label, and where to store its index once all labels are sorted. */
struct use {
	char *label;
	uint32_t *index;
};

struct labeller {
	label_writer *write;
	VEC(struct use) uses;
};

static void labeller_free(struct labeller *labeller)
{
	vec_each (use, &labeller->uses)
		free(use->label);
	vec_free(&labeller->uses);
}

static bool add_use(struct labeller *labeller, const char *name, enum label_kind kind,
		    const struct profile_frame *frame, uint32_t *index)
{
	scoped_free char *printable = text_escape(*name ? name : "[unknown]");
	struct use use = { .index = index };
	size_t size;
	FILE *out = printable ? open_memstream(&use.label, &size) : NULL;

	if (!out)
		return false;
	labeller->write(printable, kind, frame, out);
	if (fclose(out) == 0 && use.label && vec_push(&labeller->uses, use))
		return true;
	free(use.label);
	return false;
}

static bool add_head(struct labeller *labeller, struct chain *chain)
{
	char name[256];

	if (!add_use(labeller, chain->stack->command, LABEL_COMMAND, NULL, &chain->head[0]))
		return false;
	if (!chain->stack->incomplete)
		return true;
	snprintf(name, sizeof(name), INCOMPLETE_FORMAT, chain->stack->incomplete);
	return add_use(labeller, name, LABEL_INCOMPLETE, NULL, &chain->head[1]);
}

static enum label_kind kind_of(const struct profile_frame *frame)
{
	if (frame->is_kernel)
		return LABEL_KERNEL;
	if (frame->is_inlined)
		return LABEL_INLINED;
	if (frame->kind != FRAME_NATIVE)
		return frame->kind == FRAME_INLINED ? LABEL_INLINED
		       : frame->kind == FRAME_JIT   ? LABEL_JIT
						    : LABEL_INTERPRETED;
	return frame->is_guess ? LABEL_GUESS : LABEL_USER;
}

static int compare_uses(const void *a, const void *b)
{
	return strcmp(((const struct use *)a)->label, ((const struct use *)b)->label);
}

static bool assign_labels(struct chains *chains, const struct profile *profile, label_writer *write)
{
	scoped(labeller_free) struct labeller labeller = { .write = write };
	string_vec *labels = &chains->labels;

	for (size_t i = 0; i < profile->frames.len; i++) {
		const struct profile_frame *frame = &profile->frames.at[i];
		const char *language = frame->is_inlined ? NULL : frame->language;
		/* Generated methods have none. */
		const bool has_file = language && (strcmp(language, "j") != 0 ||
						   strcmp(frame->source, "[unknown]") != 0);
		char with_file[2048];

		if (has_file)
			snprintf(with_file, sizeof(with_file), "%s (%s)", frame->function,
				 basename(frame->source));
		if (!add_use(&labeller, has_file ? with_file : frame->function, kind_of(frame),
			     frame, &chains->frame_labels[i]))
			return false;
	}
	vec_each (chain, &chains->list)
		if (!add_head(&labeller, chain))
			return false;
	vec_sort(&labeller.uses, compare_uses);
	vec_each (use, &labeller.uses) {
		bool is_new = !labels->len || strcmp(*vec_last(labels), use->label) != 0;

		if (is_new && !strings_add(labels, use->label))
			return false;
		*use->index = labels->len - 1;
	}
	return true;
}

static int compare_chains(const void *left, const void *right, void *chains)
{
	const struct chain *a = left, *b = right;
	size_t shared = MIN(a->len, b->len);

	for (size_t level = 0; level < shared; level++) {
		uint32_t in_a = chain_label(chains, a, level), in_b = chain_label(chains, b, level);

		if (in_a != in_b)
			return COMPARE(in_a, in_b);
	}
	return COMPARE(a->len, b->len);
}

static void sort_and_merge(struct chains *chains)
{
	struct chain *list = chains->list.at;
	size_t kept = 0;

	if (chains->list.len < 2)
		return;
	qsort_r(list, chains->list.len, sizeof(*list), compare_chains, chains);
	vec_each (chain, &chains->list) {
		if (kept && compare_chains(&list[kept - 1], chain, chains) == 0)
			list[kept - 1].count += chain->count;
		else
			list[kept++] = *chain;
	}
	chains->list.len = kept;
}

bool chains_build(struct chains *chains, const struct profile *profile, label_writer *write)
{
	vec_each (stack, &profile->stacks) {
		struct chain chain = { .stack = stack, .count = stack->count };

		chain.head_len = stack->incomplete ? 2 : 1;
		chain.len = chain.head_len + stack->depth;
		if (chain.count && !vec_push(&chains->list, chain))
			return false;
	}
	chains->frame_labels = calloc(profile->frames.len + 1, sizeof(*chains->frame_labels));
	if (!chains->frame_labels || !assign_labels(chains, profile, write))
		return false;
	sort_and_merge(chains);
	return true;
}

void chains_free(struct chains *chains)
{
	strings_free(&chains->labels);
	free(chains->frame_labels);
	vec_free(&chains->list);
}
