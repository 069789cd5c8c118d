/* Stores each stack as a path in a tree of callers, so that stacks share their outer frames. */
#include "profile/tally.h"

#include "base/text.h"

#define IN_KERNEL (UINT32_MAX - 1)
/* The address of the frame that stands for those missing from a kernel stack. */
#define KERNEL_CUT_AT 0

struct node {
	uint32_t site, caller; /* a caller is a node's number plus 1, or 0 */
};

struct stack_key {
	uint32_t leaf, end;
	char command[16];
};

const char *end_name(unsigned int end)
{
	return end == END_STALE ? "remapped" : deltac_end_name(end);
}

void tally_init(struct stack_tally *tally)
{
	*tally = (struct stack_tally){
		.sites = INTERN_OF(struct site),
		.nodes = INTERN_OF(struct node),
		.stacks = INTERN_OF(struct stack_key),
	};
}

void tally_free(struct stack_tally *tally)
{
	intern_free(&tally->sites);
	intern_free(&tally->nodes);
	intern_free(&tally->stacks);
	vec_free(&tally->counts);
	vec_free(&tally->names);
	vec_free(&tally->build_ids);
	symbols_free(&tally->kernel);
	strings_free(&tally->strings);
	vec_free(&tally->frames);
}

static bool descend(struct stack_tally *tally, uint32_t *leaf, struct site site)
{
	struct node node = { intern_add(&tally->sites, &site), *leaf };

	*leaf = node.site == INTERN_NONE ? 0 : intern_add(&tally->nodes, &node) + 1;
	return *leaf;
}

bool tally_add(struct stack_tally *tally, const struct sample *sample)
{
	struct stack_key key = { .end = sample->end };
	uint32_t number;

	memcpy(key.command, sample->command, strnlen(sample->command, sizeof(key.command) - 1));
	for (size_t i = sample->user_depth; i--;)
		if (!descend(tally, &key.leaf, sample->user[i]))
			return false;
	if (sample->kernel_is_cut &&
	    !descend(tally, &key.leaf, (struct site){ KERNEL_CUT_AT, IN_KERNEL, 0 }))
		return false;
	for (size_t i = sample->kernel_depth; i--;)
		if (!descend(tally, &key.leaf,
			     (struct site){ sample->kernel[i] - !!i, IN_KERNEL, 0 }))
			return false;
	if (!vec_reserve(&tally->counts, 1) ||
	    (number = intern_add(&tally->stacks, &key)) == INTERN_NONE)
		return false;
	if (number == tally->counts.len)
		tally->counts.at[tally->counts.len++] = 0;
	tally->counts.at[number]++;
	return true;
}

static const char *keep(struct stack_tally *tally, const char *text)
{
	return strings_add(&tally->strings, text) ? *vec_last(&tally->strings) : "?";
}

static void name_in_file(struct stack_tally *tally, const struct objects *objects,
			 struct object *object, struct profile_frame *frame)
{
	struct symbol *symbol = symbols_at(object_symbols(objects, object), frame->address);
	const char **build_id = &tally->build_ids.at[object->number];
	char text[NAME_MAX + 32];

	if (!*build_id) {
		struct build_id id =
			object->is_usable ? image_build_id(&object->image) : (struct build_id){ 0 };

		*build_id = keep(tally, text_hex(text, id.bytes, id.size));
	}
	frame->file = object->path;
	frame->build_id = *build_id;
	if (!symbol)
		snprintf(text, sizeof(text), "%.255s+0x%" PRIx64, basename(object->path),
			 frame->address);
	frame->function = keep(tally, symbol ? symbol_name(symbol) : text);
}

static void name_in_kernel(struct stack_tally *tally, struct profile_frame *frame)
{
	struct symbol *symbol;

	if (!tally->tried_kernel)
		symbols_read_kernel(&tally->kernel);
	tally->tried_kernel = true;
	symbol = symbols_at(&tally->kernel, frame->address);
	frame->file = "[kernel]";
	frame->function = frame->address == KERNEL_CUT_AT ? "[truncated]"
			  : symbol			  ? symbol->name
							  : frame->file;
}

/* With is_chosen NULL, it names every site. */
bool tally_name_early(struct stack_tally *tally, const struct objects *objects,
		      bool (*is_chosen)(const void *context, uint32_t object), const void *context)
{
	while (tally->names.len < tally->sites.count)
		if (!vec_push(&tally->names, (struct profile_frame){ 0 }))
			return false;
	while (tally->build_ids.len < objects->list.len)
		if (!vec_push(&tally->build_ids, NULL))
			return false;
	for (uint32_t i = 0; i < tally->sites.count; i++) {
		const struct site *site = intern_at(&tally->sites, i);
		bool is_in_file = site->object < objects->list.len;
		struct profile_frame *frame = &tally->names.at[i];

		if (frame->function ||
		    (is_chosen && !(is_in_file && is_chosen(context, site->object))))
			continue;
		*frame = (struct profile_frame){
			"[unknown]",   "[unknown]", "", site->vaddr, site->object == IN_KERNEL,
			site->is_guess
		};
		if (frame->is_kernel)
			name_in_kernel(tally, frame);
		else if (is_in_file)
			name_in_file(tally, objects, objects->list.at[site->object], frame);
	}
	return true;
}

bool tally_finish(struct stack_tally *tally, const struct objects *objects, struct profile *profile,
		  struct deltac_error *err)
{
	size_t at = 0;

	if (!tally_name_early(tally, objects, NULL, NULL))
		return fail_memory(err);
	vec_each (frame, &tally->names)
		if (!vec_push(&profile->frames, *frame))
			return fail_memory(err);
	for (uint32_t i = 0; i < tally->stacks.count; i++) {
		const struct stack_key *key = intern_at(&tally->stacks, i);
		struct profile_stack stack = {
			.command = key->command,
			.incomplete = deltac_end_is_whole(key->end) ? NULL : end_name(key->end),
			.count = tally->counts.at[i],
		};

		for (uint32_t leaf = key->leaf; leaf; stack.depth++) {
			const struct node *node = intern_at(&tally->nodes, leaf - 1);

			if (!vec_push(&tally->frames, node->site))
				return fail_memory(err);
			leaf = node->caller;
		}
		if (!vec_push(&profile->stacks, stack))
			return fail_memory(err);
	}
	vec_each (stack, &profile->stacks) {
		stack->frames = stack->depth ? tally->frames.at + at : NULL;
		at += stack->depth;
	}
	return true;
}
