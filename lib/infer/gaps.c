#include "infer/gaps.h"

#include "base/cursor.h"
#include "deltas/combine.h"

#define WINDOW_BYTES (64U << 10)
#define MAX_PADDING_BYTES 256 /* at a time, so that the cost of a look is bounded */
#define AARCH64_NOP 0xd503201f

/* The size of the nop, trap or zero with which linkers and assemblers fill; or 0. */
static size_t padding_size(const struct arch *arch, const uint8_t *code, size_t size)
{
	struct cursor c = cursor_over(code, size);
	uint8_t byte;

	if (arch == &arch_aarch64) {
		uint32_t word = cursor_u32(&c);

		return c.failed ? size : word == AARCH64_NOP || !word || word == 0xd4d4d4d4 ? 4 : 0;
	}
	byte = cursor_u8(&c);
	while ((byte == 0x66 || byte == 0x2e) && c.at - code < 15)
		byte = cursor_u8(&c);
	if (byte == 0x0f && cursor_u8(&c) == 0x1f) {
		byte = cursor_u8(&c);
		cursor_take(&c, ((byte & 7) == 4) + (byte >> 6 == 1 ? 1 : byte >> 6 == 2 ? 4 : 0));
	} else if (byte != 0x90 && (c.at - code > 1 || (byte != 0xcc && byte != 0))) {
		return 0;
	}
	return c.failed ? 0 : c.at - code;
}

static size_t skip_padding(const struct arch *arch, const uint8_t *code, size_t size)
{
	size_t at = 0;

	for (size_t step; at < size && (step = padding_size(arch, code + at, size - at));)
		at += step;
	return at;
}

struct reader {
	struct gaps *gaps;
	const struct image *image;
	struct range window;
	byte_vec bytes;
};

static bool add_gap(struct reader *r, struct range gap, uint64_t code_end, struct deltac_error *err)
{
	struct gaps *gaps = r->gaps;
	size_t size = gap.end - gap.start;
	const uint8_t *code;

	if (gap.end > r->window.end) {
		r->window.start = gap.start;
		r->window.end = MAX(gap.end, gap.start + MIN(code_end - gap.start, WINDOW_BYTES));
		if (!image_read(r->image, r->window, &r->bytes, err))
			return false;
	}
	code = r->bytes.at + (gap.start - r->window.start);
	if (skip_padding(gaps->arch, code, size) == size)
		return true;
	if (!vec_push(&gaps->list, (struct gap){ gap.start, gap.end, gaps->bytes.len }) ||
	    !vec_reserve(&gaps->bytes, size))
		return fail_memory(err);
	memcpy(gaps->bytes.at + gaps->bytes.len, code, size);
	gaps->bytes.len += size;
	return true;
}

bool gaps_read(struct gaps *gaps, const struct image *image, const struct table *known,
	       struct deltac_error *err)
{
	struct reader r = { .gaps = gaps, .image = image };
	struct gap_walk walk = table_gaps(known, &image->code);
	bool ok = true;

	*gaps = (struct gaps){ .arch = image->arch };
	while (ok && gap_next(&walk))
		ok = add_gap(&r, walk.gap, walk.code->end, err);
	vec_free(&r.bytes);
	return ok && ((gaps->marks = calloc(gaps->bytes.len + 1, sizeof(*gaps->marks))) ||
		      fail_memory(err));
}

void gaps_free(struct gaps *gaps)
{
	vec_free(&gaps->list);
	vec_free(&gaps->bytes);
	free(gaps->marks);
}

const struct gap *gaps_search(struct gaps *gaps, uint64_t vaddr)
{
	size_t before = vec_count_up_to(&gaps->list, vaddr);

	if (!before || vaddr >= gaps->list.at[before - 1].end)
		return NULL;
	return gaps->last = &gaps->list.at[before - 1];
}

static const uint8_t *bytes_at(const struct gaps *gaps, const struct gap *gap, uint64_t vaddr)
{
	return gaps->bytes.at + gap->at + (vaddr - gap->start);
}

void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn)
{
	const struct gap *gap = gaps_find(gaps, vaddr);
	const uint8_t *code = gap ? bytes_at(gaps, gap, vaddr) : gaps->bytes.at;
	size_t size = gap && vaddr % gaps->arch->instruction_align == 0 ? gap->end - vaddr : 0;

	/* x86-64 reads zeros as an addition that no program has. */
	if (gaps->arch == &arch_x86_64 && size >= 2 && !code[0] && !code[1])
		size = 0;
	decode(gaps->arch, code, size, vaddr, insn);
}

uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? vaddr + skip_padding(gaps->arch, bytes_at(gaps, gap, vaddr),
					  MIN(gap->end - vaddr, MAX_PADDING_BYTES))
		   : vaddr;
}

/* A push of a callee-saved register, sub $N, %rsp, or endbr64. */
static bool opens_like_function(const uint8_t *code, size_t size)
{
	return size >= 4 && (code[0] == 0x53 || code[0] == 0x55 ||
			     (code[0] == 0x41 && (code[1] & 0xfc) == 0x54) ||
			     (code[0] == 0x48 && (code[1] & 0xfd) == 0x81 && code[2] == 0xec) ||
			     memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0);
}

bool gaps_follows_an_end(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);
	const uint8_t *code = bytes_at(gaps, gap, vaddr);
	struct insn insn;

	if (gaps->arch == &arch_aarch64) {
		gaps_decode(gaps, vaddr - 4, &insn);
		return insn.is_padding || insn.flow == FLOW_RETURN || insn.flow == FLOW_JUMP ||
		       insn.flow == FLOW_JUMP_INDIRECT || insn.flow == FLOW_CALL;
	}
	if (vaddr - gap->start < 8)
		return false;
	/* Code that is optimised for size is not aligned. */
	if (opens_like_function(code, gap->end - vaddr) &&
	    (code[-1] == 0xc3 || (code[-5] & 0xfe) == 0xe8 || code[-2] == 0xeb || code[-2] == 0xff))
		return true;
	if (vaddr % 16)
		return false;
	for (size_t size = 3; size <= 8; size++)
		if (*(code - size) == 0x0f && padding_size(gaps->arch, code - size, size) == size)
			return true;
	return code[-1] == 0xc3 || code[-1] == 0xcc || code[-1] == 0x90 || code[-5] == 0xe9;
}
