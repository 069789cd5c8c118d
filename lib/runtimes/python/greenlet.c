/*
 * All greenlets of a thread take turns on its stack. Above the running one's first frame lies what
 * others have left there, which may well unwind, though nothing ever returns to it. That frame runs
 * the greenlet's function, and its call of PyObject_Call is the only one in the module.
 */
#include "runtimes/python/greenlet.h"

#include "infer/imports.h"
#include "runtimes/accesses.h"

#define MAX_STUB_BYTES 32

/* The GOT slot of an imported function, or 0. */
static uint64_t slot_of(const struct image *image, const char *function)
{
	scoped_free rela_vec all = { 0 };
	Elf64_Sym symbol;
	char name[32];

	dynamic_all_relocations(image, &all, &(struct deltac_error){ 0 });
	vec_each (rela, &all)
		if (relocation_symbol(image, rela, &symbol) &&
		    strcmp(dynamic_name(image, &symbol, name, sizeof(name)), function) == 0)
			return rela->r_offset;
	return 0;
}

static bool is_stub_for(const struct image *image, uint64_t vaddr, uint64_t slot)
{
	uint8_t code[MAX_STUB_BYTES];
	uint64_t end;

	return image_peek(image, vaddr, code, sizeof(code)) &&
	       plt_decode(image->arch, code, sizeof(code), vaddr, &end) == slot;
}

/* The first call that goes through the slot, with or without a PLT. */
static struct range find_call(const struct image *image, struct range code, uint64_t slot)
{
	scoped_free access_vec accesses = accesses_of(image, code);
	uint64_t loaded_at = 0;

	vec_each (access, &accesses) {
		if (access->kind == ACCESS_LOAD && access->address.origin == FROM_ZERO &&
		    (uint64_t)access->address.number == slot)
			loaded_at = access->instruction.start;
		if (access->kind == ACCESS_INDIRECT_CALL
			    ? loaded_at && access->instruction.start - loaded_at <= MAX_STUB_BYTES
			    : access->kind == ACCESS_CALL &&
				      is_stub_for(image, access->address.number, slot))
			return access->instruction;
	}
	return (struct range){ 0 };
}

static bool returns(const struct image *image, struct range function)
{
	scoped(disassembly_free) struct disassembly listing = disassembly_of(image, function);

	while (disassembly_next(&listing))
		if (listing.insn.flow == FLOW_RETURN)
			return true;
	return false;
}

struct range greenlet_first_frame(const struct image *image)
{
	scoped(functions_free) struct functions functions = { .image = image };
	struct range call = { 0 }, function;
	Elf64_Sym symbol;
	uint64_t slot;

	if (!dynamic_symbol(image, "PyInit__greenlet", &symbol) ||
	    !(slot = slot_of(image, "PyObject_Call")))
		return call;
	for (size_t i = 0; i < image->code.len && !call.end; i++)
		call = find_call(image, image->code.at[i], slot);
	function = functions_find(&functions, call.start);
	/* In greenlet 1, the parent runs the rest of this function too, and returns from it. */
	return function.end && !returns(image, function) ? function : call;
}
