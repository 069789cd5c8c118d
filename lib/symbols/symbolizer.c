/* Asks each source of names in turn. */
#include "symbols/symbolizer.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/demangle.h"

struct symbolizer *symbolizer_new(const struct image *image, const char *path,
				  const struct debug_sources *sources)
{
	struct symbolizer *s = calloc(1, sizeof(*s));

	if (!s)
		return NULL;
	s->image = s->starts.image = s->plt.image = image;
	s->path = path;
	s->warn = sources->warn;
	debug_info_open(&s->debug, image, sources, &s->texts);
	symbols_read(&s->symbols, image,
		     s->debug.is_fetched ? &(struct debug_search){ .only = &s->debug.file.file }
					 : sources->search);
	if (s->symbols.has_misfit && !s->debug.file.has_misfit)
		warn_about(s->warn, path, "ignoring its debug file: its layout does not fit");
	go_lines_init(&s->go, image, &s->symbols.go);
	return s;
}

void symbolizer_free(struct symbolizer *s)
{
	if (!s)
		return;
	plt_free(&s->plt);
	starts_free(&s->starts);
	debug_info_close(&s->debug);
	symbols_free(&s->symbols);
	string_pool_free(&s->texts);
	free(s);
}

bool symbolizer_is_current(const struct symbolizer *s)
{
	struct deltac_error ignored;

	return !s->debug.file.is_open || file_check_unchanged(&s->debug.file.file, &ignored);
}

static bool name_by_symbol(struct symbolizer *s, uint64_t vaddr, const struct start_finder *finder,
			   struct naming *naming)
{
	struct source_frame *frame = vec_last(&naming->frames);
	struct symbol *symbol = symbols_at(&s->symbols, vaddr);
	uint64_t start;

	/* A symbol without a size names only the function that it lies in. */
	if (!symbol ||
	    (symbol->rank < RANK_SIZED && vaddr != symbol->start &&
	     !(starts_find(&s->starts, finder, vaddr, &start) && start <= symbol->start)))
		return false;
	frame->function = symbol_name(symbol);
	frame->system_name =
		strchr(symbol->name, '@') && !strchr(frame->function, '@')
			? string_pool_format(&s->texts, "%.*s", (int)strcspn(symbol->name, "@"),
					     symbol->name)
			: symbol->name;
	naming->start = symbol->start;
	return true;
}

static bool name_by_plt(struct symbolizer *s, uint64_t vaddr, struct naming *naming)
{
	scoped_free char *target = plt_target(&s->plt, &s->symbols, vaddr, &naming->start);
	scoped_free char *plain = target ? demangle(target) : NULL;
	struct source_frame *frame = vec_last(&naming->frames);

	if (!target)
		return false;
	frame->function = string_pool_format(&s->texts, "%s@plt", plain ?: target);
	frame->system_name = string_pool_format(&s->texts, "%s@plt", target);
	return true;
}

static void name_physical(struct symbolizer *s, uint64_t vaddr, bool is_go,
			  const struct start_finder *finder, struct naming *naming)
{
	struct source_frame *frame = vec_last(&naming->frames), own = *frame;

	naming->is_in_file = image_locate(s->image, vaddr, &(uint64_t){ 0 });
	naming->is_named =
		name_by_plt(s, vaddr, naming) || name_by_symbol(s, vaddr, finder, naming);
	/* DWARF says more of a name that can be demangled only in part. */
	if (own.function &&
	    (is_go || (frame->system_name && strcmp(own.system_name, frame->system_name) == 0 &&
		       strncmp(own.system_name, "_Z", 2) == 0)))
		*frame = own;
	if (naming->is_named)
		return;
	naming->start = vaddr;
	if (image_code_at(s->image, vaddr))
		starts_find(&s->starts, finder, vaddr, &naming->start);
	naming->is_named = frame->function;
	if (!frame->function)
		frame->function = string_pool_format(&s->texts, "%s+0x%" PRIx64, basename(s->path),
						     naming->start);
}

static void warn_once(struct symbolizer *s, const char *cause)
{
	if (!s->has_warned)
		warn_about(s->warn, s->path, "some inlined functions or lines are missing: %s",
			   cause);
	s->has_warned = true;
}

bool symbolizer_find(struct symbolizer *s, uint64_t vaddr, bool inlines,
		     const struct start_finder *finder, struct naming *naming)
{
	source_frame_vec *frames = &naming->frames;
	const struct deltac_error *problem = &s->debug.index.problem;
	size_t kept = 0;
	bool is_go;

	frames->len = 0;
	if (!go_lines_find(&s->go, vaddr, frames))
		return false;
	is_go = frames->len;
	if (!is_go && !dwarf_index_find(&s->debug.index, vaddr, frames))
		return false;
	if (problem->code)
		warn_once(s, problem->cause);
	if (!frames->len && s->go.has_missed)
		warn_once(s, "its .gopclntab is damaged or of an unknown version");
	if (!frames->len && !vec_push(frames, (struct source_frame){ 0 }))
		return false;
	name_physical(s, vaddr, is_go, finder, naming);
	/* An inlined function whose name is lost is left out. */
	vec_each (frame, frames)
		if (frame == vec_last(frames) || (inlines && frame->function))
			frames->at[kept++] = *frame;
	frames->len = kept;
	return true;
}
