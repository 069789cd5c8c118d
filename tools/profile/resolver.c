/* Finds what an IFUNC's resolver may return, from its code, and what it did, from GOT slots. */
#include "profile/resolver.h"

#include <string.h>

#include "arch/decode.h"
#include "elf/dynamic.h"
#include "tracing/tracee.h"

#define MAX_INSTRUCTIONS 4096
#define MAX_INSTRUCTION_BYTES 15
#define MAX_TABLE_WORDS 256
#define MAX_TABLE_GAP 4 /* words between the function pointers of an array of structs */

/* One path through the code, with the registers that hold an address in the file. */
struct path {
	uint64_t pc;
	uint32_t known;
	uint64_t values[ARCH_REGISTERS];
};

struct scan {
	const struct image *image;
	const struct symbols *symbols;
	Dwarf_CFI *cfi;
	rela_vec relocations; /* sorted by r_offset */
	u64_vec seen;
	VEC(struct path) paths;
	u64_vec *candidates;
	bool lacked_memory;
};

static void scan_free(struct scan *scan)
{
	dwarf_cfi_end(scan->cfi);
	vec_free(&scan->relocations);
	vec_free(&scan->seen);
	vec_free(&scan->paths);
}

/* A breakpoint inside an instruction would damage the process, so a symbol or CFI must agree. */
static bool begins_function(const struct scan *scan, uint64_t vaddr)
{
	const struct symbol *symbol = symbols_at(scan->symbols, vaddr);
	scoped_free Dwarf_Frame *frame = NULL;
	Dwarf_Addr start = 0;

	if (!image_code_at(scan->image, vaddr))
		return false;
	if (symbol && symbol->start == vaddr)
		return true;
	if (scan->cfi && dwarf_cfi_addrframe(scan->cfi, vaddr, &frame) == 0)
		dwarf_frame_info(frame, &start, NULL, NULL);
	return start == vaddr;
}

static bool consider(struct scan *scan, uint64_t vaddr)
{
	if (!begins_function(scan, vaddr))
		return false;
	if (!list_has(scan->candidates, vaddr))
		scan->lacked_memory |= !vec_push(scan->candidates, vaddr);
	return true;
}

/* The word at vaddr once the file is relocated with a load bias of 0; or 0. */
static uint64_t read_pointer(const struct scan *scan, uint64_t vaddr)
{
	const Elf64_Rela *rela = vec_find(&scan->relocations, &vaddr, compare_u64);
	uint64_t word = 0;
	Elf64_Sym symbol;

	if (!rela)
		return image_peek(scan->image, vaddr, &word, sizeof(word)) ? word : 0;
	if (relocation_is_relative(scan->image, rela))
		return rela->r_addend;
	if (relocation_symbol(scan->image, rela, &symbol) && symbol.st_shndx != SHN_UNDEF)
		return symbol.st_value + rela->r_addend;
	return 0;
}

static void consider_table(struct scan *scan, uint64_t vaddr)
{
	if (vaddr % 8 || image_code_at(scan->image, vaddr))
		return;
	for (uint64_t i = 0, gap = 0; i < MAX_TABLE_WORDS && gap < MAX_TABLE_GAP; i++)
		gap = consider(scan, read_pointer(scan, vaddr + 8 * i)) ? 0 : gap + 1;
}

static bool holds_address(const struct path *path, unsigned int reg)
{
	return reg < ARCH_REGISTERS && path->known >> reg & 1;
}

/* With numbers_are_addresses, a displacement or an immediate may be an address in the file. */
static void apply_effect(struct scan *scan, struct path *path, const struct effect *effect,
			 bool numbers_are_addresses)
{
	uint64_t value = effect->number;
	bool is_indexed = effect->index != REG_ZERO;
	bool is_known = effect->operation == OP_SET || effect->operation == OP_LOAD;

	if (effect->reg >= ARCH_REGISTERS || !effect_writes(effect, effect->reg))
		return;
	if (holds_address(path, effect->base))
		value += path->values[effect->base];
	else if (numbers_are_addresses)
		is_indexed |= effect->base != REG_ZERO;
	else
		is_known = false;
	if (is_known && is_indexed) {
		consider_table(scan, value);
		is_known = false;
	}
	if (is_known && effect->operation == OP_LOAD)
		value = effect->size == 8 ? read_pointer(scan, value) : 0;
	path->known &= ~(1U << effect->reg);
	if (!is_known || !value)
		return;
	path->known |= 1U << effect->reg;
	path->values[effect->reg] = value;
}

static void follow_path(struct scan *scan, struct path path)
{
	const struct image *image = scan->image;
	const struct range *code;

	while (scan->seen.len < MAX_INSTRUCTIONS && !list_has(&scan->seen, path.pc) &&
	       (code = image_code_at(image, path.pc))) {
		uint8_t bytes[MAX_INSTRUCTION_BYTES] = { 0 };
		size_t size = MIN(sizeof(bytes), code->end - path.pc);
		enum pc_relative relative;
		struct insn insn;

		scan->lacked_memory |= !vec_push(&scan->seen, path.pc);
		if (scan->lacked_memory || !image_peek(image, path.pc, bytes, size))
			return;
		decode(image->arch, bytes, size, path.pc, &insn);
		relative =
			image->arch->pc_relative ? image->arch->pc_relative(bytes) : PC_RELATIVE_NO;
		for (size_t i = 0; i < insn.effect_count; i++) {
			const struct effect *effect = &insn.effects[i];

			apply_effect(scan, &path, effect,
				     insn.uses_pc || relative || image->header->e_type == ET_EXEC);
			if (relative != PC_RELATIVE_PAGE && effect_writes(effect, effect->reg) &&
			    holds_address(&path, effect->reg) &&
			    !consider(scan, path.values[effect->reg]))
				consider_table(scan, path.values[effect->reg]);
		}
		path.known &= ~insn.clobbers;
		if (insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH || insn.flow == FLOW_CALL) {
			struct path taken = path;

			taken.pc = insn.target;
			scan->lacked_memory |= !vec_push(&scan->paths, taken);
		}
		if (!insn_falls_through(&insn))
			return;
		if (insn_is_call(&insn))
			path.known &= image->arch->callee_saved;
		path.pc += insn.size;
	}
}

bool resolver_candidates(struct objects *objects, struct object *object, uint64_t vaddr,
			 u64_vec *candidates, struct deltac_error *err)
{
	scoped(scan_free) struct scan scan = {
		.image = &object->image,
		.symbols = object_symbols(objects, object),
		.cfi = dwarf_getcfi_elf(image_elf(&object->image)),
		.candidates = candidates,
	};

	if (!dynamic_relocations(scan.image, DT_RELA, DT_RELASZ, 0, &scan.relocations, err))
		return false;
	vec_sort(&scan.relocations, compare_u64);
	follow_path(&scan, (struct path){ .pc = vaddr });
	/* Breadth first, so that the limit cuts off distant callees and not the resolver itself. */
	for (size_t i = 0; i < scan.paths.len; i++)
		follow_path(&scan, scan.paths.at[i]);
	return !scan.lacked_memory || fail_memory(err);
}

static bool read_slot(pid_t pid, uint64_t address, uint64_t *value)
{
	struct tracee_memory memory = { .tid = pid };

	return tracee_memory_read(&memory, address, value, sizeof(*value));
}

static bool add_own_slots(const struct region *region, uint64_t resolver, pid_t pid,
			  u64_vec *addresses, struct deltac_error *err)
{
	const struct image *image = &region->object->image;
	uint32_t type = image->arch->ifunc_relocation;
	scoped_free rela_vec relocations = { 0 };
	uint64_t value, unrelocated;

	if (!dynamic_all_relocations(image, &relocations, err))
		return false;
	vec_each (rela, &relocations)
		if (ELF64_R_TYPE(rela->r_info) == type && (uint64_t)rela->r_addend == resolver &&
		    read_slot(pid, rela->r_offset + region->bias, &value) &&
		    !(image_peek(image, rela->r_offset, &unrelocated, 8) && value == unrelocated) &&
		    !vec_push(addresses, value))
			return fail_memory(err);
	return true;
}

/* A slot that leads to another file is not bound yet, or is bound to another definition. */
static bool add_imported_slots(const struct region *region, const struct object *definer,
			       const char *name, pid_t pid, const struct space *space,
			       u64_vec *addresses, struct deltac_error *err)
{
	const struct image *image = &region->object->image;
	const size_t room = strlen(name) + 2; /* so that a longer name differs */
	scoped_free rela_vec relocations = { 0 };
	scoped_free char *found = malloc(room);

	if (!found)
		return fail_memory(err);
	if (!dynamic_all_relocations(image, &relocations, err))
		return false;
	vec_each (rela, &relocations) {
		const struct region *target;
		Elf64_Sym symbol;
		uint64_t value;

		if (!rela->r_addend && relocation_symbol(image, rela, &symbol) &&
		    strcmp(dynamic_name(image, &symbol, found, room), name) == 0 &&
		    read_slot(pid, rela->r_offset + region->bias, &value) &&
		    (target = space_find(space, value)) &&
		    objects_are_one_file(target->object, definer) && !vec_push(addresses, value))
			return fail_memory(err);
	}
	return true;
}

bool resolver_bindings(struct objects *objects, const struct object *object, uint64_t vaddr,
		       const char *name, pid_t pid, const struct space *space, u64_vec *addresses,
		       struct deltac_error *err)
{
	bool is_mapped = false;

	vec_each (region, &space->regions) {
		if (!objects_are_one_file(region->object, object) || !region->object->is_usable ||
		    !object_open(objects, region->object))
			continue;
		is_mapped = true;
		if (!add_own_slots(region, vaddr, pid, addresses, err))
			return false;
	}
	vec_each (region, &space->regions)
		if (is_mapped && !addresses->len && region->object && region->object->is_usable &&
		    !objects_are_one_file(region->object, object) &&
		    object_open(objects, region->object) &&
		    !add_imported_slots(region, object, name, pid, space, addresses, err))
			return false;
	return true;
}
