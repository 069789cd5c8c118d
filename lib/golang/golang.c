/*
 * Walks the functions of .gopclntab, or the FDEs of Go's .debug_frame. A few in Go's runtime are
 * known by name and get special rules; frame.c handles the rest.
 */
#include "golang/golang.h"

#include <fnmatch.h>
#include <stdio.h>

#include "elf/symtab.h"
#include "golang/frame.h"

#define WINDOW_BYTES (256U << 10)

enum role {
	ORDINARY,
	ROOT,	      /* it has no caller */
	BECOMES_ROOT, /* it has none after it has switched stacks */
	/*
	 * These switch from a goroutine's stack to the system stack, and each records the old
	 * stack in its own way.
	 */
	SYSTEMSTACK,
	MORESTACK,
	CGOCALL,
	/*
	 * A signal handler fakes a call to it. With a link register, the handler also pushes a
	 * frame that no rule can pop.
	 */
	INJECTED,
	/* It calls the vDSO on the system stack. In older releases, fp has its sp meanwhile. */
	CLOCK,
};

static enum role role_of(const struct go_function *function)
{
	static const struct {
		const char *pattern;
		enum role role;
	} roles[] = {
		/* Flagged as a top frame, but it returns to the kernel's trampoline. */
		{ "runtime.sigtramp", ORDINARY },
		/* These start over at the base of the scheduler's stack, or of a new thread's. */
		{ "runtime.mcall", BECOMES_ROOT },
		{ "runtime.clone", BECOMES_ROOT },
		{ "runtime.systemstack", SYSTEMSTACK },
		{ "runtime.morestack", MORESTACK },
		{ "runtime.asmcgocall", CGOCALL },
		{ "runtime.asyncPreempt", INJECTED },
		{ "runtime.debugCallV2", INJECTED },
		{ "runtime.sigpanic", INJECTED },
		{ "runtime.nanotime", CLOCK },
		{ "runtime.nanotime1", CLOCK },
		{ "runtime.walltime", CLOCK },
		{ "runtime.walltime1", CLOCK },
		/* The top frames, for want of flags. */
		{ "runtime.goexit", ROOT },
		{ "runtime.mstart", ROOT },
		{ "runtime.rt0_go", ROOT },
		/* The program's entry, unless it is a library's constructor. */
		{ "_rt0_*_lib*", ORDINARY },
		{ "_rt0_*", ROOT },
	};

	for (size_t i = 0; i < ARRAY_LEN(roles); i++)
		if (strncmp(function->name, roles[i].pattern, 5) == 0 &&
		    (*function->name == '_' ? fnmatch(roles[i].pattern, function->name, 0)
					    : strcmp(roles[i].pattern, function->name)) == 0)
			return roles[i].role;
	return function->flags & GO_TOP_FRAME ? ROOT : ORDINARY;
}

static bool is_sigreturn(const struct arch *arch, const uint8_t *code, size_t size)
{
	for (const struct code_pattern *pattern = arch->sigreturn; pattern->size; pattern++)
		if (size >= pattern->size && memcmp(code, pattern->bytes, pattern->size) == 0)
			return true;
	return false;
}

/*
 * A signal trampoline's first byte is a return address, so unwinders look up the padding
 * before it. The row covers that too, if it is free.
 */
static void add_signal(struct table *table, const struct range *code, uint64_t start, uint64_t end)
{
	unsigned int padding = table->arch->instruction_align;

	if (table->end && start - MAX(table->end, code->start) >= padding)
		start -= padding;
	table_add_rule(table, start, end, rule_of_kind(DELTAC_SIGNAL, DELTAC_FROM_GO));
}

static bool add_rows(struct go_frame *frame, const struct range *code)
{
	struct table *table = frame->table;
	uint64_t start = frame->function->range.start, end = vec_last(&frame->stretches)->end;
	enum role role = role_of(frame->function);

	frame->becomes_root = role == BECOMES_ROOT;
	frame->copies_sp = role == CLOCK && frame->function->flags & GO_FLAGS_UNKNOWN &&
			   table->arch->link == ARCH_NO_REGISTER;
	frame->hint = role == SYSTEMSTACK ? DELTAC_HINT_GO_SYSTEMSTACK
		      : role == MORESTACK ? DELTAC_HINT_GO_MORESTACK
		      : role == CGOCALL	  ? DELTAC_HINT_GO_CGOCALL
					  : DELTAC_HINT_NONE;
	if (is_sigreturn(table->arch, frame->code, end - start))
		add_signal(table, code, start, end);
	else if (role == ROOT)
		table_add_rule(table, start, end, rule_of_kind(DELTAC_STOP, DELTAC_FROM_GO));
	else if (role == INJECTED && table->arch->link != ARCH_NO_REGISTER)
		table_add_rule(table, start, end, rule_unsupported(DELTAC_WHY_SP, DELTAC_FROM_GO));
	else
		return go_frame_add_rows(frame);
	return true;
}

/* The state of a walk over functions, in address order. */
struct go_walk {
	const struct image *image;
	struct go_function function;
	struct go_frame frame;
	struct range window; /* the code that `bytes` holds */
	byte_vec bytes;
};

static void walk_begin(struct go_walk *walk, const struct image *image, struct table *table)
{
	*walk = (struct go_walk){ .image = image,
				  .frame = { .table = table, .function = &walk->function } };
	table_init(table, image->arch);
}

static void walk_free(struct go_walk *walk)
{
	vec_free(&walk->frame.stretches);
	vec_free(&walk->frame.steps);
	vec_free(&walk->bytes);
}

/* Adds walk->function, which lies in `code` and has its frame sizes in walk->frame. */
static bool add_function(struct go_walk *walk, const struct range *code, struct deltac_error *err)
{
	const struct range range = walk->function.range;

	if (range.end > walk->window.end) {
		walk->window.start = range.start;
		walk->window.end =
			MAX(range.end, range.start + MIN(code->end - range.start, WINDOW_BYTES));
		if (!image_read(walk->image, walk->window, &walk->bytes, err))
			return false;
	}
	walk->frame.code = walk->bytes.at + (range.start - walk->window.start);
	return add_rows(&walk->frame, code) || fail_memory(err);
}

/* The flags are where they are expected if the first top frame is known by them. */
static bool has_sound_flags(const struct go_table *go)
{
	struct go_function function;

	for (size_t i = 0; i < go->header.function_count; i++)
		if (go_function_at(go, i, &function) &&
		    strcmp(function.name, "runtime.goexit") == 0)
			return function.flags & GO_TOP_FRAME && function.flags & GO_ASSEMBLY;
	return true;
}

bool golang_compile(const struct image *image, const struct go_table *go, warning_sink *warn,
		    struct table *table, struct deltac_error *err)
{
	scoped(walk_free) struct go_walk walk;
	struct go_function *function = &walk.function;
	bool has_flags = has_sound_flags(go);
	uint64_t reached = 0;
	size_t damaged = 0;

	walk_begin(&walk, image, table);
	for (size_t i = 0; i < go->header.function_count && !table->failure; i++) {
		const struct range *code = NULL;
		bool is_valid = go_function_at(go, i, function) &&
				function->range.start >= reached &&
				function->range.start % image->arch->instruction_align == 0 &&
				(code = image_code_at(image, function->range.start));

		if (is_valid && !function->sizes_at)
			continue;
		if (is_valid) {
			reached = function->range.end = MIN(function->range.end, code->end);
			if (!go_frame_sizes(go, function, &walk.frame.stretches))
				return fail_memory(err);
		}
		if (!has_flags)
			function->flags = GO_FLAGS_UNKNOWN;
		if (!is_valid || !walk.frame.stretches.len)
			damaged++;
		else if (!add_function(&walk, code, err))
			return false;
	}
	if (damaged)
		warn_about(warn, image->file->path, "%zu unusable function%s in .gopclntab",
			   damaged, damaged == 1 ? "" : "s");
	return table_finish(table, err);
}

/*
 * Takes the frame sizes of walk->function from the rows that begin with `row`. They are left empty
 * if the rows say more than Go's do, as those of C may. False without memory.
 */
static bool sizes_from_rows(struct go_walk *walk, struct row row)
{
	const struct arch *arch = walk->image->arch;
	const struct range range = walk->function.range;
	int32_t entry_size = rule_at_entry(arch, DELTAC_FROM_GO).cfa.offset;
	stretch_vec *stretches = &walk->frame.stretches;

	stretches->len = 0;
	do {
		const struct deltac_rule *rule = row_rule(&row);
		/* A negative size gives no rule. */
		struct go_stretch stretch = { MIN(row.end, range.end), -GO_FRAME_MAX_BYTES };

		if (rule->kind == DELTAC_STOP) {
			/* If it is no root after all, its code shows the sizes. */
			walk->function.flags |= GO_TOP_FRAME;
			stretch.size = 0;
		} else if (rule->kind == DELTAC_FRAME && rule->cfa.reg == arch->sp &&
			   rule->fp.place == DELTAC_SAME && rule->cfa.offset < GO_FRAME_MAX_BYTES) {
			stretch.size = rule->cfa.offset - entry_size;
		} else if (rule->kind != DELTAC_UNSUPPORTED) {
			stretches->len = 0;
			return true;
		}
		if (stretches->len && vec_last(stretches)->size == stretch.size)
			stretches->len--;
		if (!vec_push(stretches, stretch))
			return false;
	} while (row.end < range.end && row_next(&row));
	return true;
}

struct named_address {
	uint64_t vaddr;
	const char *name;
};

typedef VEC(struct named_address) name_vec;

/* Lists the functions of .symtab, sorted by address. What cannot be read is left out. */
static void read_names(const struct image *image, name_vec *names)
{
	scoped(symtab_free) struct symtab symtab = { 0 };

	symtab_read(&symtab, image, ".symtab", &(struct deltac_error){ 0 });
	vec_each (symbol, &symtab.symbols)
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size &&
		    !vec_push(names, (struct named_address){ symbol->st_value,
							     symtab_name(&symtab, symbol) }))
			break;
	vec_sort(names, compare_u64);
}

/* Spells a name as .gopclntab does, without the suffix that marks a function in assembly. */
static void copy_name(const name_vec *names, uint64_t vaddr, char *name, size_t size)
{
	size_t before = vec_count_up_to(names, vaddr);
	char *suffix;

	snprintf(name, size, "%s",
		 before && names->at[before - 1].vaddr == vaddr ? names->at[before - 1].name : "");
	suffix = strrchr(name, '.');
	if (suffix && strcmp(suffix, ".abi0") == 0)
		*suffix = '\0';
}

bool golang_compile_cfi(const struct image *image, const struct table *cfi, const range_vec *fdes,
			struct table *table, struct deltac_error *err)
{
	scoped_free name_vec names = { 0 };
	scoped(walk_free) struct go_walk walk;
	struct row row = table_rows(cfi);
	bool has_row = row_next(&row);
	char name[128]; /* longer than any that has a role */

	walk_begin(&walk, image, table);
	read_names(image, &names);
	vec_each (fde, fdes) {
		while (has_row && row.end <= fde->start)
			has_row = row_next(&row);
		if (!has_row || row.start > fde->start ||
		    fde->start % image->arch->instruction_align)
			continue;
		copy_name(&names, fde->start, name, sizeof(name));
		walk.function = (struct go_function){ *fde, name, 0, GO_FLAGS_UNKNOWN };
		if (!sizes_from_rows(&walk, row))
			return fail_memory(err);
		if (walk.frame.stretches.len &&
		    !add_function(&walk, image_code_at(image, fde->start), err))
			return false;
	}
	return table_finish(table, err);
}
