/*
 * Walks every entry of a unit, and notes the ranges of each DW_TAG_subprogram and
 * DW_TAG_inlined_subroutine. libdw's own search for scopes descends only into entries
 * that cover the address, and so misses functions inside namespaces, classes and other
 * functions. A scope is numbered after the one around it, so the highest number that
 * covers an address is the innermost.
 */
#include "symbols/dwarf_index.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/demangle.h"
#include "symbols/line_patch.h"

#define MAX_ENTRY_DEPTH 2048
#define MAX_ORIGINS 16

static void note_damage(struct dwarf_index *index)
{
	if (!index->problem.code)
		error_set(&index->problem, DELTAC_CORRUPT, 0, "part of its DWARF is damaged (%s)",
			  dwarf_errmsg(-1));
}

/* A linker leaves the ranges of discarded code at address 0 or 1. False without memory. */
static bool add_spans(struct dwarf_index *index, Dwarf_Die *entry, uint32_t item, span_vec *spans)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t at = 0;

	while ((at = dwarf_ranges(entry, at, &base, &start, &end)) > 0)
		if (start > 1 && start < end && image_code_at(index->image, start + index->shift) &&
		    !vec_push(spans, (struct span){ start, end, 0, item }))
			return false;
	if (at < 0)
		note_damage(index);
	return true;
}

bool dwarf_index_build(struct dwarf_index *index, struct deltac_error *err)
{
	struct unit unit = { 0 };
	Dwarf_CU *last = NULL;
	uint8_t type;
	int result;

	while ((result = dwarf_get_units(index->dwarf, last, &last, NULL, &type, &unit.root,
					 NULL)) == 0) {
		size_t spans = index->spans.len;

		if (dwarf_tag(&unit.root) == DW_TAG_invalid)
			note_damage(index);
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		unit.is_split = type == DW_UT_skeleton;
		if (!add_spans(index, &unit.root, index->units.len, &index->spans) ||
		    (index->spans.len > spans && !vec_push(&index->units, unit)))
			return fail_memory(err);
	}
	if (result < 0 || !last)
		note_damage(index);
	spans_sort(&index->spans);
	return true;
}

void dwarf_index_free(struct dwarf_index *index)
{
	vec_each (unit, &index->units) {
		vec_free(&unit->scopes);
		vec_free(&unit->spans);
	}
	vec_free(&index->units);
	vec_free(&index->spans);
}

static bool may_hold_code(int tag)
{
	return tag != DW_TAG_enumeration_type && tag != DW_TAG_subroutine_type &&
	       tag != DW_TAG_array_type && tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site &&
	       tag != DW_TAG_variant_part && tag != DW_TAG_GNU_template_parameter_pack;
}

/* An inlined call may have no ranges of its own, and yet calls within it that do. */
static bool add_scope(struct dwarf_index *index, struct unit *unit, Dwarf_Die *entry,
		      uint32_t *scope)
{
	size_t spans = unit->spans.len;

	if (!add_spans(index, entry, unit->scopes.len, &unit->spans))
		return false;
	if (unit->spans.len == spans && *scope == NO_ITEM)
		return true;
	if (!vec_push(&unit->scopes, (struct scope){ entry->addr, *scope }))
		return false;
	*scope = unit->scopes.len - 1;
	return true;
}

/*
 * As dwarf_siblingof, but sets *end to the null entry that ends the list. LLVM emits no
 * DW_AT_sibling, so libdw would read all descendants again, once for each level above them.
 * `children_end` is the null entry after the entry's own children, if that is known.
 */
static int step_to_sibling(Dwarf_Die *entry, uint8_t *children_end, uint8_t **end)
{
	Dwarf_Die next = { 0 };
	int result;

	if (children_end &&
	    dwarf_die_addr_die(dwarf_cu_getdwarf(entry->cu), children_end + 1, &next) &&
	    next.cu == entry->cu) {
		result = children_end[1] == 0;
	} else {
		next.addr = NULL;
		result = dwarf_siblingof(entry, &next);
	}
	*end = result == 1 ? next.addr : NULL;
	*entry = next;
	return result;
}

/* Adds the scopes below an entry. `caller` is the one that they are in. False without memory. */
static bool add_children(struct dwarf_index *index, struct unit *unit, Dwarf_Die *parent,
			 uint32_t caller, unsigned int depth, uint8_t **end)
{
	Dwarf_Die entry;
	int result = depth < MAX_ENTRY_DEPTH ? dwarf_child(parent, &entry) : 1;

	while (result == 0) {
		int tag = dwarf_tag(&entry);
		bool is_function = tag == DW_TAG_subprogram;
		uint32_t inner = is_function ? NO_ITEM : caller;
		uint8_t *children_end = NULL;

		if (may_hold_code(tag) &&
		    !(is_function && dwarf_hasattr(&entry, DW_AT_declaration))) {
			if ((is_function || tag == DW_TAG_inlined_subroutine) &&
			    !add_scope(index, unit, &entry, &inner))
				return false;
			if (!add_children(index, unit, &entry, inner, depth + 1, &children_end))
				return false;
		}
		result = step_to_sibling(&entry, children_end, end);
	}
	if (result < 0)
		note_damage(index);
	return true;
}

static const char *text_of(Dwarf_Die *entry, unsigned int attribute)
{
	Dwarf_Attribute found;

	return dwarf_formstring(dwarf_attr(entry, attribute, &found));
}

static bool is_regular_or_absent(const char *first, const char *second, const char *third)
{
	char path[PATH_MAX];
	struct stat status;

	return path_format(path, "%s/%s/%s", *second == '/' || *third == '/' ? "" : first,
			   *third == '/' ? "" : second, third) &&
	       (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

/* libdw opens a .dwo file by the path in the skeleton, and would hang on a FIFO. */
static bool open_split(struct dwarf_index *index, struct unit *unit, Dwarf_Die *root)
{
	const char *name =
		text_of(&unit->root, DW_AT_dwo_name) ?: text_of(&unit->root, DW_AT_GNU_dwo_name);
	const char *built_in = text_of(&unit->root, DW_AT_comp_dir) ?: "";

	if (name && index->folder && is_regular_or_absent(index->folder, "", name) &&
	    is_regular_or_absent(index->folder, built_in, name) &&
	    dwarf_cu_info(unit->root.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 &&
	    root->addr)
		return true;
	if (!index->problem.code)
		error_set(&index->problem, DELTAC_MISMATCH, 0,
			  "its split DWARF is not at hand, such as %.300s", name ?: "a .dwo file");
	return false;
}

static bool index_unit(struct dwarf_index *index, struct unit *unit)
{
	Dwarf_Die root = unit->root;
	Dwarf_Attribute attribute;
	Dwarf_Word lines_at;
	uint8_t *end;
	bool ok;

	unit->is_indexed = true;
	if (dwarf_formudata(dwarf_attr(&root, DW_AT_stmt_list, &attribute), &lines_at) == 0)
		line_patch_apply(cursor_from(index->lines, lines_at), index->image, index->shift);
	/* A skeleton may have the inlined calls too, as with clang's -fsplit-dwarf-inlining. */
	if (unit->is_split && !open_split(index, unit, &root))
		root = unit->root;
	unit->entries = root.cu;
	ok = add_children(index, unit, &root, NO_ITEM, 0, &end);
	spans_sort(&unit->spans);
	return ok;
}

/* libdw has put the file's own folder in front, which may be relative to the compiler's. */
static const char *full_path(struct dwarf_index *index, struct unit *unit, const char *path)
{
	const char *built_in = path && *path != '/' ? text_of(&unit->root, DW_AT_comp_dir) : NULL;
	size_t size = built_in ? strlen(built_in) : 0;

	if (!size || (strncmp(path, built_in, size) == 0 && path[size] == '/'))
		return path;
	return texts_recall(index->texts, path)
		       ?: texts_remember(index->texts, path,
					 texts_format(index->texts, "%s%s%s", built_in,
						      built_in[size - 1] == '/' ? "" : "/", path));
}

static const char *demangled(struct texts *texts, const char *name)
{
	const char *known = texts_recall(texts, name);
	scoped_free char *plain = known ? NULL : demangle(name);

	return known ?: texts_remember(texts, name, plain ? texts_keep(texts, plain) : name);
}

/* Moves to the entry that this one is an instance or a definition of. False if there is none. */
static bool step_to_origin(struct dwarf_index *index, Dwarf_Die *entry)
{
	Dwarf_Attribute link;
	uint64_t offset = 0;

	if (!dwarf_attr(entry, DW_AT_abstract_origin, &link) &&
	    !dwarf_attr(entry, DW_AT_specification, &link))
		return false;
	if (link.form != DW_FORM_ref_sup4 && link.form != DW_FORM_ref_sup8)
		return dwarf_formref_die(&link, entry);
	/* libdw 0.188 looks these up in the file itself, and finds another function there. */
	memcpy(&offset, link.valp, link.form == DW_FORM_ref_sup4 ? 4 : 8);
	return dwarf_offdie(dwarf_getalt(index->dwarf), offset, entry);
}

static void name_frame(struct dwarf_index *index, Dwarf_Die entry, struct source_frame *frame)
{
	const char *mangled = NULL, *plain = NULL;

	for (unsigned int step = 0; step < MAX_ORIGINS; step++) {
		mangled = text_of(&entry, DW_AT_linkage_name)
				  ?: text_of(&entry, DW_AT_MIPS_linkage_name);
		if (mangled)
			break;
		plain = plain ?: text_of(&entry, DW_AT_name);
		if (!step_to_origin(index, &entry))
			break;
	}
	frame->system_name = mangled ?: plain;
	frame->function = mangled ? demangled(index->texts, mangled) : plain;
}

/* Where an inlined call stands in its caller. */
static struct source_frame call_site(struct dwarf_index *index, struct unit *unit, Dwarf_Die *entry)
{
	struct source_frame frame = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(entry, DW_AT_call_line, &attribute), &number) == 0)
		frame.line = number;
	if (dwarf_formudata(dwarf_attr(entry, DW_AT_call_file, &attribute), &number) == 0 &&
	    dwarf_getsrcfiles(&unit->root, &files, NULL) == 0)
		frame.source = full_path(index, unit, dwarf_filesrc(files, number, NULL, NULL));
	return frame;
}

static struct source_frame line_at(struct dwarf_index *index, struct unit *unit, uint64_t vaddr)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->root, vaddr);
	Dwarf_Lines *rows;
	size_t count;
	int line = 0;

	if (row) {
		dwarf_lineno(row, &line);
		return (struct source_frame){ .source = full_path(index, unit,
								  dwarf_linesrc(row, NULL, NULL)),
					      .line = line };
	}
	if (dwarf_hasattr(&unit->root, DW_AT_stmt_list) &&
	    dwarf_getsrclines(&unit->root, &rows, &count) != 0)
		note_damage(index);
	return (struct source_frame){ 0 };
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t vaddr, source_frame_vec *frames)
{
	uint64_t address = vaddr - index->shift;
	uint32_t number = spans_find(&index->spans, address, false);
	struct unit *unit = number == NO_ITEM ? NULL : &index->units.at[number];
	struct source_frame frame;

	if (!unit)
		return true;
	if (!unit->is_indexed && !index_unit(index, unit))
		return false;
	frame = line_at(index, unit, address);
	number = spans_find(&unit->spans, address, true);
	for (unsigned int depth = 0; number != NO_ITEM; depth++) {
		Dwarf_Die entry = { .addr = unit->scopes.at[number].entry, .cu = unit->entries };

		name_frame(index, entry, &frame);
		number = unit->scopes.at[number].caller;
		if (number == NO_ITEM)
			break;
		if (depth < MAX_INLINE_DEPTH && !vec_push(frames, frame))
			return false;
		frame = call_site(index, unit, &entry);
	}
	return vec_push(frames, frame);
}
