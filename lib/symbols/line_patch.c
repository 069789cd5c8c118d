/* Steps over the opcodes of a line program (DWARF 5, 6.2.5), and rewrites extended ones. */
#include "symbols/line_patch.h"

#include <dwarf.h>
#include <string.h>

static const uint64_t far_above = 1ULL << 62;

struct program {
	struct cursor opcodes;
	uint8_t first_special;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
};

static bool read_header(struct cursor c, struct program *program)
{
	uint64_t size = cursor_u32(&c);
	size_t offset_bytes = size == UINT32_MAX ? 8 : 4;
	struct cursor header;
	uint16_t version;

	c = cursor_cut(&c, offset_bytes == 8 ? cursor_u64(&c) : size);
	version = cursor_u16(&c);
	cursor_take(&c, version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
	header = cursor_cut(&c, cursor_uint(&c, offset_bytes));
	cursor_take(&header, version >= 4 ? 5 : 4); /* up to line_range */
	program->first_special = cursor_u8(&header);
	program->operand_counts = cursor_take(&header, program->first_special - 1UL);
	program->opcodes = c;
	return !c.failed && !header.failed;
}

/*
 * Gives an extended opcode a length of one byte, or drops it if it is too long for that: no
 * opcode that affects a row is. The bytes that are freed get an opcode that changes no line.
 */
static void shorten_length(uint8_t *start, const struct cursor *body)
{
	size_t size = cursor_left(body), prefix = body->at - start;

	if (prefix == 2 || body->failed)
		return;
	if (size >= 0x80) {
		memset(start, DW_LNS_set_basic_block, prefix + size);
		return;
	}
	memset(start, DW_LNS_set_basic_block, prefix - 2);
	start[prefix - 2] = 0;
	start[prefix - 1] = size;
}

void line_patch_apply(struct cursor table, const struct image *image, uint64_t shift)
{
	struct program program;
	struct cursor *c = &program.opcodes;
	bool has_begun = false, is_dead = false;

	if (!read_header(table, &program))
		return;
	while (cursor_left(c) && !c->failed) {
		uint8_t *start = (uint8_t *)c->at, opcode = cursor_u8(c);
		struct cursor extended;
		uint64_t address;

		if (opcode >= program.first_special)
			continue;
		if (opcode == DW_LNS_fixed_advance_pc) {
			cursor_u16(c);
		} else if (opcode) {
			for (uint8_t left = program.operand_counts[opcode - 1]; left; left--)
				cursor_uleb(c);
		} else {
			extended = cursor_cut(c, cursor_uleb(c));
			if (program.first_special > DW_LNS_set_basic_block)
				shorten_length(start, &extended);
			opcode = cursor_u8(&extended);
			has_begun &= opcode != DW_LNE_end_sequence;
			if (opcode != DW_LNE_set_address ||
			    cursor_left(&extended) != sizeof(address))
				continue;
			memcpy(&address, extended.at, sizeof(address));
			if (!has_begun)
				is_dead = address <= 1 || !image_code_at(image, address + shift);
			has_begun = true;
			if (is_dead)
				memcpy((uint8_t *)extended.at, &far_above, sizeof(far_above));
		}
	}
}
