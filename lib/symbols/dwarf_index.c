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

#include "symbols/line_patch.h"

#define MAX_ENTRY_DEPTH 2048

static void note_damage(struct dwarf_index *index)
{
	if (!index->problem.code)
		error_set(&index->problem, DELTAC_CORRUPT, 0, "part of its DWARF is damaged (%s)",
			  dwarf_errmsg(-1));
}

/*
 * A linker leaves the ranges of discarded code at address 0 or 1. libdw takes a split unit's base
 * address for 0, so `unit_base` is added until a list sets its own. False without memory.
 */
static bool add_intervals(struct dwarf_index *index, Dwarf_Die *entry, Dwarf_Addr unit_base,
			  uint32_t item, interval_vec *intervals)
{
	Dwarf_Addr base = 0, start, end;
	ptrdiff_t at = 0;

	while ((at = dwarf_ranges(entry, at, &base, &start, &end)) > 0) {
		if (unit_base && !base && dwarf_hasattr(entry, DW_AT_ranges)) {
			start += unit_base;
			end += unit_base;
		}
		if (start > 1 && start < end && image_code_at(index->image, start + index->shift) &&
		    !vec_push(intervals, (struct interval){ start, end, 0, item }))
			return false;
	}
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
		size_t intervals = index->intervals.len;

		if (dwarf_tag(&unit.root) == DW_TAG_invalid)
			note_damage(index);
		/* libdw mistakes a skeleton of DWARF 4 for a split unit if it has children. */
		if (type != DW_UT_compile && type != DW_UT_skeleton && !split_name_of(&unit.root))
			continue;
		if (!add_intervals(index, &unit.root, 0, index->units.len, &index->intervals) ||
		    (index->intervals.len > intervals && !vec_push(&index->units, unit)))
			return fail_memory(err);
	}
	if (result < 0 || !last)
		note_damage(index);
	intervals_sort(&index->intervals);
	return true;
}

void dwarf_index_free(struct dwarf_index *index)
{
	vec_each (unit, &index->units) {
		if (unit->split)
			split_unit_close(unit->split);
		free(unit->split);
		vec_free(&unit->scopes);
		vec_free(&unit->intervals);
	}
	dwarf_names_free(&index->names);
	split_search_close(&index->split);
	vec_free(&index->units);
	vec_free(&index->intervals);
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
	size_t intervals = unit->intervals.len;

	if (!add_intervals(index, entry, unit->base, unit->scopes.len, &unit->intervals))
		return false;
	if (unit->intervals.len == intervals && *scope == NO_ITEM)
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

/* Sets *root to that of the split unit, if it can be read. False without memory. */
static bool open_split(struct dwarf_index *index, struct unit *unit, Dwarf_Die *root)
{
	struct deltac_error err;

	unit->split = calloc(1, sizeof(*unit->split));
	if (!unit->split)
		return false;
	if (split_unit_open(unit->split, &index->split, &unit->root, &err)) {
		*root = unit->split->root;
		if (dwarf_hasattr(&unit->root, DW_AT_low_pc))
			dwarf_lowpc(&unit->root, &unit->base);
	} else if (!index->problem.code) {
		index->problem = err;
	}
	return true;
}

static bool is_cxx(uint64_t language)
{
	enum {
		CXX_17 = 0x2a,
		CXX_20 = 0x2b
	};

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
	       language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
	       language == CXX_17 || language == CXX_20;
}

static void read_lines(struct dwarf_index *index, struct unit *unit)
{
	Dwarf_Off at = dwarf_entry_number(&unit->root, DW_AT_stmt_list);
	Dwarf_CU *cu = unit->root.cu;

	if (!dwarf_hasattr(&unit->root, DW_AT_stmt_list))
		return;
	line_patch_apply(cursor_from(index->lines, at), index->image, index->shift);
	/* The slower call also serves a skeleton that libdw takes for a split unit. */
	if ((dwarf_getsrclines(&unit->root, &unit->rows, &unit->row_count) != 0 ||
	     dwarf_getsrcfiles(&unit->root, &unit->files, NULL) != 0) &&
	    (!split_name_of(&unit->root) ||
	     dwarf_next_lines(index->dwarf, at, &at, &cu, &unit->files, NULL, &unit->rows,
			      &unit->row_count) != 0)) {
		note_damage(index);
		unit->files = NULL;
		unit->row_count = 0;
	}
}

static bool index_unit(struct dwarf_index *index, struct unit *unit)
{
	Dwarf_Die root = unit->root;
	uint8_t *end;
	bool ok;

	unit->is_indexed = true;
	read_lines(index, unit);
	/* A skeleton may have the inlined calls too, as with clang's -fsplit-dwarf-inlining. */
	if (split_name_of(&root) && !open_split(index, unit, &root))
		return false;
	unit->is_cxx = is_cxx(dwarf_entry_number(&root, DW_AT_language));
	unit->entries = root.cu;
	ok = add_children(index, unit, &root, NO_ITEM, 0, &end);
	intervals_sort(&unit->intervals);
	return ok;
}

/* libdw has put the file's own folder in front, which may be relative to the compiler's. */
static const char *full_path(struct dwarf_index *index, struct unit *unit, const char *path)
{
	const char *built_in =
		path && *path != '/' ? dwarf_entry_text(&unit->root, DW_AT_comp_dir) : NULL;
	size_t size = built_in ? strlen(built_in) : 0;

	if (!size || (strncmp(path, built_in, size) == 0 && path[size] == '/'))
		return path;
	return string_pool_recall(index->texts, path)
		       ?: string_pool_remember(
				  index->texts, path,
				  string_pool_format(index->texts, "%s%s%s", built_in,
						     built_in[size - 1] == '/' ? "" : "/", path));
}

/* Where an inlined call stands in its caller. */
static struct source_frame call_site(struct dwarf_index *index, struct unit *unit, Dwarf_Die *entry)
{
	struct source_frame frame = { .line = dwarf_entry_number(entry, DW_AT_call_line) };
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(entry, DW_AT_call_file, &attribute), &number) == 0)
		frame.source =
			full_path(index, unit, dwarf_filesrc(unit->files, number, NULL, NULL));
	return frame;
}

/* libdw has sorted the rows by address. */
static struct source_frame line_at(struct dwarf_index *index, struct unit *unit, uint64_t address)
{
	Dwarf_Line *row = NULL;
	bool is_end = true;
	int line = 0;

	for (size_t low = 0, high = unit->row_count; low < high;) {
		size_t middle = (low + high) / 2;
		Dwarf_Line *candidate = dwarf_onesrcline(unit->rows, middle);
		Dwarf_Addr start;

		if (dwarf_lineaddr(candidate, &start) == 0 && start <= address) {
			row = candidate;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	if (!row || dwarf_lineendsequence(row, &is_end) != 0 || is_end)
		return (struct source_frame){ 0 };
	dwarf_lineno(row, &line);
	return (struct source_frame){
		.source = full_path(index, unit, dwarf_linesrc(row, NULL, NULL)),
		.line = line,
	};
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t vaddr, source_frame_vec *frames)
{
	uint64_t address = vaddr - index->shift;
	uint32_t number = intervals_find(&index->intervals, address, false);
	struct unit *unit = number == NO_ITEM ? NULL : &index->units.at[number];
	struct source_frame frame;

	if (!unit)
		return true;
	if (!unit->is_indexed && !index_unit(index, unit))
		return false;
	frame = line_at(index, unit, address);
	number = intervals_find(&unit->intervals, address, true);
	for (unsigned int depth = 0; number != NO_ITEM; depth++) {
		Dwarf_Die entry = { .addr = unit->scopes.at[number].entry, .cu = unit->entries };

		dwarf_names_find(&index->names, entry, unit->is_cxx, &frame);
		number = unit->scopes.at[number].caller;
		if (number == NO_ITEM)
			break;
		if (depth < MAX_INLINE_DEPTH && !vec_push(frames, frame))
			return false;
		frame = call_site(index, unit, &entry);
	}
	return vec_push(frames, frame);
}
