/* The public functions for names. */
#include "api/api.h"

#include "names/namer.h"

struct deltac_symbolizer {
	struct namer namer;
	struct compile_options options;
	char *pin_dir;
	bool inlines;
	VEC(struct deltac_symbol) symbols;
};

static bool open_symbolizer(struct deltac_symbolizer *s,
			    const struct deltac_symbolizer_options *given, struct deltac_error *err)
{
	struct deltac_symbolizer_options options = { 0 };

	if (!options_import(&options, sizeof(options), given, err))
		return false;
	if (options.flags & ~(__u64)DELTAC_NO_INLINE)
		return fail(err, DELTAC_TOO_NEW, "a flag is newer than this libdeltac");
	s->options.threads = 1;
	s->inlines = !(options.flags & DELTAC_NO_INLINE);
	if (options.pin_dir && !(s->pin_dir = strdup(options.pin_dir)))
		return fail_memory(err);
	for (const char *const *dir = options.debug_dirs; dir && *dir; dir++)
		if (!strings_add(&s->options.debug.dirs, *dir))
			return fail_memory(err);
	return namer_open(&s->namer, options.store, &(struct pins_options){ .dir = s->pin_dir },
			  &s->options, err);
}

struct deltac_symbolizer *deltac_symbolizer_open(const struct deltac_symbolizer_options *options,
						 struct deltac_error *err)
{
	struct deltac_symbolizer *s = calloc(1, sizeof(*s));

	ENSURE_ERROR(err);
	if ((s || fail_memory(err)) && open_symbolizer(s, options, err))
		return s;
	deltac_symbolizer_close(s);
	return NULL;
}

void deltac_symbolizer_close(struct deltac_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	namer_close(&symbolizer->namer);
	strings_free(&symbolizer->options.debug.dirs);
	vec_free(&symbolizer->symbols);
	free(symbolizer->pin_dir);
	free(symbolizer);
}

int deltac_symbolizer_add_file(struct deltac_symbolizer *symbolizer, const char *elf_path,
			       __u64 *id, struct deltac_error *err)
{
	uint64_t key;

	ENSURE_ERROR(err);
	if (!namer_add_file(&symbolizer->namer, elf_path, &key, err))
		return -1;
	*id = key;
	return 0;
}

/* Links the frames that the namer has just found. For a return address it looked 1 byte before. */
static const struct deltac_symbol *hand_out(struct deltac_symbolizer *symbolizer, bool is_return,
					    struct deltac_error *err)
{
	struct namer *namer = &symbolizer->namer;
	const source_frame_vec *frames = &namer->naming.frames;
	struct deltac_symbol *next;

	if (!(vec_reserve(&symbolizer->symbols, frames->len) || fail_memory(err)))
		return NULL;
	next = symbolizer->symbols.at;
	vec_each (frame, frames) {
		*next = (struct deltac_symbol){
			.function = frame->function,
			.system_name = frame->system_name,
			.source = frame->source,
			.line = frame->line,
			.path = namer->path,
			.caller = frame == vec_last(frames) ? NULL : next + 1,
			.start = namer->naming.start,
			.offset = namer->vaddr + is_return - namer->naming.start,
		};
		next++;
	}
	return symbolizer->symbols.at;
}

const struct deltac_symbol *deltac_symbolize(struct deltac_symbolizer *symbolizer, __u64 id,
					     __u64 address, struct deltac_error *err)
{
	ENSURE_ERROR(err);
	return namer_find(&symbolizer->namer, id, address, symbolizer->inlines, err)
		       ? hand_out(symbolizer, false, err)
		       : NULL;
}

const struct deltac_symbol *deltac_symbolize_frame(struct deltac_symbolizer *symbolizer, __u64 id,
						   __u64 frame, struct deltac_error *err)
{
	bool is_return = !(frame & (DELTAC_FRAME_EXACT | DELTAC_FRAME_INTERPRETED));

	ENSURE_ERROR(err);
	return namer_find_frame(&symbolizer->namer, id, frame, symbolizer->inlines, err)
		       ? hand_out(symbolizer, is_return, err)
		       : NULL;
}
