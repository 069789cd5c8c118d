/* Follows an entry to its declaration, and finds the scopes around that from its unit's root. */
#include "symbols/dwarf_names.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/demangle.h"

#define MAX_ORIGINS 16
#define MAX_SCOPES 32

const char *dwarf_entry_text(Dwarf_Die *entry, unsigned int attribute)
{
	Dwarf_Attribute found;

	return dwarf_formstring(dwarf_attr(entry, attribute, &found));
}

uint64_t dwarf_entry_number(Dwarf_Die *entry, unsigned int attribute)
{
	Dwarf_Attribute found;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(entry, attribute, &found), &number) == 0 ? number : 0;
}

void dwarf_names_free(struct dwarf_names *names)
{
	vec_each (list, &names->children)
		vec_free(list);
	vec_free(&names->children);
	intern_free(&names->parents);
}

/* Moves to the entry that this one is an instance or a definition of. False if there is none. */
static bool step_to_origin(struct dwarf_names *names, Dwarf_Die *entry)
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
	return dwarf_offdie(dwarf_getalt(names->dwarf), offset, entry);
}

struct declaration {
	Dwarf_Die entry;
	const char *mangled, *plain;
};

static struct declaration declaration_of(struct dwarf_names *names, Dwarf_Die entry)
{
	struct declaration found = { entry, NULL, NULL };

	for (unsigned int step = 0; step < MAX_ORIGINS; step++) {
		found.entry = entry;
		found.mangled = found.mangled ?: dwarf_entry_text(&entry, DW_AT_linkage_name)
					?: dwarf_entry_text(&entry, DW_AT_MIPS_linkage_name);
		found.plain = found.plain ?: dwarf_entry_text(&entry, DW_AT_name);
		if (!step_to_origin(names, &entry))
			break;
	}
	return found;
}

/* NULL without memory. */
static const u64_vec *children_of(struct dwarf_names *names, Dwarf_Die *parent)
{
	uint32_t number;
	u64_vec *list;
	Dwarf_Die child;

	names->parents.item_size = sizeof(parent->addr);
	if (!vec_reserve(&names->children, 1) ||
	    (number = intern_add(&names->parents, &parent->addr)) == INTERN_NONE)
		return NULL;
	list = &names->children.at[number];
	if (number < names->children.len)
		return list;
	names->children.len++;
	*list = (u64_vec){ 0 };
	for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child))
		if (!vec_push(list, (uintptr_t)child.addr))
			return NULL;
	return list;
}

static bool is_scope(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

/* Finds the innermost scope around an entry. False if there is none. */
static bool find_scope(struct dwarf_names *names, Dwarf_Die *entry, Dwarf_Die *scope)
{
	uint8_t *wanted = entry->addr;
	bool is_found = false;
	Dwarf_Die at;

	if (dwarf_cu_info(entry->cu, NULL, NULL, &at, NULL, NULL, NULL, NULL) != 0)
		return false;
	for (unsigned int depth = 0; depth < MAX_SCOPES; depth++) {
		const u64_vec *children = children_of(names, &at);
		size_t before = children ? vec_count_up_to(children, (uintptr_t)wanted) : 0;

		if (!before)
			return false;
		at = (Dwarf_Die){ .addr = wanted - ((uintptr_t)wanted - children->at[before - 1]),
				  .cu = entry->cu };
		if (at.addr == wanted)
			return is_found;
		if (is_scope(dwarf_tag(&at))) {
			*scope = at;
			is_found = true;
		}
	}
	return false;
}

/* What `demangler` makes of a name, or NULL. */
static const char *keep_demangled(struct string_pool *texts, char *(*demangler)(const char *),
				  const char *mangled)
{
	scoped_free char *plain = mangled ? demangler(mangled) : NULL;

	return plain ? string_pool_keep(texts, plain) : NULL;
}

static const char *cxx_name(struct dwarf_names *names, struct declaration *own, const char *inner,
			    unsigned int depth)
{
	const char *name = keep_demangled(names->texts, demangle_whole, own->mangled), *outer;
	struct declaration around;
	Dwarf_Die scope;

	if (name)
		return name;
	name = own->plain;
	/* The name of a class with a signature is in a type unit. */
	if (!name && (!inner || dwarf_hasattr(&own->entry, DW_AT_signature)))
		return NULL;
	if (!name)
		name = dwarf_tag(&own->entry) == DW_TAG_namespace ? "(anonymous namespace)"
		       : strncmp(inner, "operator()", 10) == 0	  ? "{lambda}"
								  : "{unnamed type}";
	if (depth == MAX_SCOPES || !find_scope(names, &own->entry, &scope))
		/* With -g1, no entry has its scopes. */
		return keep_demangled(names->texts, demangle, own->mangled) ?: name;
	around = declaration_of(names, scope);
	outer = cxx_name(names, &around, name, depth + 1);
	return outer ? string_pool_format(names->texts, "%s::%s", outer, name) : NULL;
}

void dwarf_names_find(struct dwarf_names *names, Dwarf_Die entry, bool is_cxx,
		      struct source_frame *frame)
{
	struct declaration own = declaration_of(names, entry);
	const char *key = own.entry.addr, *name;

	frame->function = frame->system_name = own.mangled ?: own.plain;
	if (!frame->function || (!is_cxx && !own.mangled))
		return;
	/* The variants of a constructor share a declaration. */
	key = own.mangled ?: key;
	name = string_pool_recall(names->texts, key);
	if (!name) {
		/* A name that is not mangled, as from asm(), is the symbol's. */
		if (is_cxx && (!own.mangled || strncmp(own.mangled, "_Z", 2) == 0))
			name = cxx_name(names, &own, NULL, 0);
		name = name ?: keep_demangled(names->texts, demangle, own.mangled);
		name = string_pool_remember(names->texts, key, name ?: frame->function);
	}
	frame->function = name;
}
