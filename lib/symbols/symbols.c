/* Collects symbols through libdwfl and from Go's table, and ranks aliases. */
#include "symbols/symbols.h"

#include <fcntl.h>
#include <string.h>

#include "elf/code_layout.h"
#include "golang/functions.h"
#include "symbols/demangle.h"

#define RANK_GO UINT8_MAX

struct reading {
	const struct image *image;
	const struct debug_search *search;
	struct symbols *symbols;
};

static const Elf64_Shdr *symbol_table(const struct image *image)
{
	return image_section(image, ".symtab");
}

/* Replaces libdwfl's own search for debug files, which would also ask debuginfod servers. */
static int find_debug_file(Dwfl_Module *module, void **userdata, const char *name, Dwarf_Addr base,
			   const char *file, const char *link, GElf_Word crc, char **found_path)
{
	const struct reading *reading = *userdata;
	scoped(debug_file_close) struct debug_file debug = { 0 };

	(void)module, (void)name, (void)base, (void)file, (void)link, (void)crc, (void)found_path;
	if (!reading)
		return -1;
	if (debug_file_find(&debug, reading->image, reading->search, symbol_table, NULL))
		return take_fd(&debug.file.fd);
	reading->symbols->has_refused = debug.has_refused;
	reading->symbols->has_misfit = debug.has_misfit;
	return -1;
}

/*
 * Ranks aliases so that the name a programmer would use wins: one with a size, then one that
 * is not local, then the one with fewer leading underscores, as malloc over __libc_malloc.
 * glibc's aliases for its own calls, __GI_NAME, come last.
 */
static uint8_t rank_by_entry(const GElf_Sym *symbol)
{
	return RANK_SIZED * (symbol->st_size != 0) +
	       64 * (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) +
	       (GELF_ST_BIND(symbol->st_info) == STB_GLOBAL);
}

static uint8_t rank_by_name(const char *name)
{
	return 8 * (strncmp(name, "__GI_", 5) == 0 ? 0 : 4 - MIN(strspn(name, "_"), 3));
}

/* The file that a symbol comes from: the binary, its debug file or its MiniDebugInfo. */
struct origin {
	Elf *elf;
	bool fits;
	uint64_t shift;
};

/* libdwfl's own address goes by the end of the first segment, which patchelf moves. */
static bool place_symbol(struct origin *origin, const struct image *image, Elf *elf,
			 const GElf_Sym *symbol, GElf_Addr *vaddr)
{
	if (origin->elf != elf) {
		const struct code_layout layout = code_layout_of_elf(elf);
		struct deltac_error ignored;

		origin->elf = elf;
		origin->fits = code_layout_fit(&layout, image, &origin->shift, &ignored);
	}
	*vaddr = symbol->st_value + origin->shift;
	return origin->fits;
}

static void add_from_module(struct symbols *symbols, const struct image *image, Dwfl_Module *module)
{
	int count = dwfl_module_getsymtab(module);
	struct origin origin = { 0 };

	for (int i = 1; i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr vaddr;
		Elf *elf;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &vaddr, NULL, &elf, NULL);
		int type = name ? GELF_ST_TYPE(symbol.st_info) : STT_FILE;
		const struct range *code;

		/* Mapping symbols such as $x and $d mark code and data, and name nothing. */
		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    !symbol.st_name || (!symbol.st_size && (!*name || *name == '$')) ||
		    symbol.st_shndx == SHN_UNDEF ||
		    !place_symbol(&origin, image, elf, &symbol, &vaddr) ||
		    !(code = image_code_at(image, vaddr)))
			continue;
		if (!vec_push(&symbols->list,
			      (struct symbol){ vaddr,
					       symbol.st_size ? vaddr + symbol.st_size : code->end,
					       name, rank_by_entry(&symbol),
					       .is_indirect = type == STT_GNU_IFUNC }))
			return;
	}
}

static void add_from_go(struct symbols *symbols, const struct image *image)
{
	struct deltac_error ignored;
	struct go_function function;

	if (!go_table_read(image, image_segment(image, PT_GNU_EH_FRAME), &symbols->go, &ignored) ||
	    !go_table_is_sound(image, &symbols->go)) {
		vec_free(&symbols->go.bytes);
		return;
	}
	for (size_t i = 0; i < symbols->go.header.function_count; i++)
		if (go_function_at(&symbols->go, i, &function) && *function.name &&
		    !vec_push(&symbols->list,
			      (struct symbol){ function.range.start, function.range.end,
					       function.name, .rank = RANK_GO }))
			return;
}

static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *first = a, *second = b;

	if (first->start != second->start)
		return COMPARE(first->start, second->start);
	if (first->rank != second->rank)
		return COMPARE(first->rank, second->rank);
	/* The shorter name wins, as free over cfree and strtol over strtoimax. */
	return COMPARE(strcspn(second->name, "@"), strcspn(first->name, "@"))
		       ?: strcmp(second->name, first->name);
}

/*
 * Puts the symbols at one address in order, given the last of them, which is then the one to show.
 * This waits until they are needed, since reading every name would touch the whole string table.
 */
static void rank_aliases(const struct symbols *symbols, struct symbol *last)
{
	struct symbol *first = last + 1;

	if (last->is_ranked)
		return;
	while (first > symbols->list.at && first[-1].start == last->start) {
		first--;
		if (first->rank != RANK_GO)
			first->rank += rank_by_name(first->name);
		first->is_ranked = true;
	}
	qsort(first, last + 1 - first, sizeof(*first), compare_symbols);
}

/* Sorts the list, and drops each label without a size that would hide the function around it. */
static void sort_and_prune(struct symbols *symbols)
{
	struct symbol *kept = symbols->list.at, *sized = NULL;

	if (!vec_sort_by_key(&symbols->list))
		symbols->list.len = 0;
	for (size_t first = 0, end; first < symbols->list.len; first = end) {
		const struct symbol *all = symbols->list.at;
		bool has_size = false;

		for (end = first; end < symbols->list.len && all[end].start == all[first].start;
		     end++)
			has_size |= all[end].rank >= RANK_SIZED;
		if (!has_size && sized)
			rank_aliases(symbols, sized);
		if (!has_size && sized && all[first].start < sized->end)
			continue;
		while (first < end)
			*kept++ = all[first++];
		if (has_size)
			sized = kept - 1;
	}
	symbols->list.len = kept - symbols->list.at;
}

/* libdwfl takes only a whole file, so an embedded image is copied. Returns a descriptor, or -1. */
static int open_for_dwfl(const struct file *file)
{
	scoped_free byte_vec bytes = { 0 };
	struct deltac_error ignored;
	struct file copy;

	if (!file->base)
		return fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	return file_read_vec(file, 0, file_size(file), &bytes, &ignored) &&
			       file_from_memory(&copy, bytes.at, bytes.len, "", &ignored)
		       ? copy.fd
		       : -1;
}

void symbols_read(struct symbols *symbols, const struct image *image,
		  const struct debug_search *search)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_debug_file };
	scoped_fd int fd = open_for_dwfl(image->file);
	struct reading reading = { image, search, symbols };
	Dwfl_Module *module = NULL;
	void **userdata;

	*symbols = (struct symbols){ .dwfl = dwfl_begin(&callbacks) };
	if (symbols->dwfl && fd >= 0)
		module = dwfl_report_elf(symbols->dwfl, "", image->file->path, fd, 0, true);
	if (module) {
		take_fd(&fd);
		dwfl_report_end(symbols->dwfl, NULL, NULL);
		dwfl_module_info(module, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
		*userdata = &reading;
		add_from_module(symbols, image, module);
		*userdata = NULL;
	}
	add_from_go(symbols, image);
	sort_and_prune(symbols);
}

void symbols_free(struct symbols *symbols)
{
	vec_each (symbol, &symbols->list)
		free(symbol->shown);
	vec_free(&symbols->list);
	vec_free(&symbols->go.bytes);
	dwfl_end(symbols->dwfl);
	symbols->dwfl = NULL;
}

struct symbol *symbols_at(const struct symbols *symbols, uint64_t vaddr)
{
	size_t before = vec_count_up_to(&symbols->list, vaddr);
	struct symbol *symbol = before ? &symbols->list.at[before - 1] : NULL;

	if (!symbol)
		return NULL;
	rank_aliases(symbols, symbol);
	return vaddr < symbol->end ? symbol : NULL;
}

const char *symbol_name(struct symbol *symbol)
{
	char *plain;

	if (symbol->shown)
		return symbol->shown;
	symbol->shown =
		strndup(symbol->name, strcspn(symbol->name, symbol->rank == RANK_GO ? "" : "@"));
	if (!symbol->shown)
		return symbol->name;
	plain = demangle(symbol->shown);
	if (plain) {
		free(symbol->shown);
		symbol->shown = plain;
	}
	return symbol->shown;
}

/*
 * Scores a symbol against a name: 0 is no match, and the default version beats older ones.
 * Names from .dynsym carry no version. Where an IFUNC and a function share such a name, as for
 * glibc's memcpy, the function is the version that was kept for old programs.
 */
static unsigned int match_score(const struct symbol *symbol, const char *name, size_t size)
{
	const char *version;

	if (strncmp(symbol->name, name, size) != 0)
		return 0;
	version = symbol->name + size;
	if (!*version || strncmp(version, "@@", 2) == 0)
		return 2 + symbol->is_indirect;
	return *version == '@';
}

const struct symbol *symbols_find(struct symbols *symbols, const char *name)
{
	const struct symbol *best = NULL;
	unsigned int best_match = 0;
	size_t size = strlen(name);

	for (size_t i = symbols->list.len; i--;)
		rank_aliases(symbols, &symbols->list.at[i]);
	vec_each (symbol, &symbols->list) {
		unsigned int match = match_score(symbol, name, size);

		if (match > best_match) {
			best = symbol;
			best_match = match;
		}
	}
	if (best)
		return best;
	vec_each (symbol, &symbols->list) {
		const char *shown = symbol_name(symbol);

		if (strncmp(shown, name, size) == 0 && (!shown[size] || shown[size] == '('))
			return symbol;
	}
	return NULL;
}
