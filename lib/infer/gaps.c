/* Reads the gaps into memory, and decodes their instructions through a cache. */
#include "infer/gaps.h"

#include <sys/mman.h>

#include "deltas/combine.h"
#include "fileid/fileid.h"

#define MAX_PADDING_BYTES 256 /* skipped at a time, which bounds the cost of a call */
#define MEMO_BITS 13
#define MEMO_FROM_BYTES (64U << 10)

/* A hash table. Keys are stored apart from the large values, so that a miss reads little. */
struct memo {
	uint64_t heads[1U << MEMO_BITS];    /* the bytes of an instruction, shifted to the top */
	uint8_t shifts[1U << MEMO_BITS];    /* by how much, plus 1; 0: empty */
	struct insn insns[1U << MEMO_BITS]; /* with relative targets */
};

struct reader {
	struct gaps *gaps;
	struct gap_walk walk;
	bool has_gap;
	size_t gap_at; /* where its bytes begin */
};

/* Keeps the bytes of each gap, unless they turn out to be only padding. */
static bool take_piece(void *context, struct range piece, const uint8_t *bytes)
{
	struct reader *r = context;
	const struct range *gap = &r->walk.gap;
	byte_vec *kept = &r->gaps->bytes;

	for (; r->has_gap && gap->start < piece.end; r->has_gap = gap_next(&r->walk)) {
		uint64_t start = MAX(gap->start, piece.start),
			 size = MIN(gap->end, piece.end) - start;

		if (!vec_reserve(kept, gap->end - start))
			return false;
		memcpy(kept->at + kept->len, bytes + (start - piece.start), size);
		kept->len += size;
		if (gap->end > piece.end)
			break;
		size = gap->end - gap->start;
		if (skip_padding(r->gaps->arch, kept->at + r->gap_at, size) == size)
			kept->len = r->gap_at;
		else if (!vec_push(&r->gaps->list, (struct gap){ gap->start, gap->end, r->gap_at }))
			return false;
		r->gap_at = kept->len;
	}
	return true;
}

/*
 * Large arrays get huge pages and are zeroed at once. Marks are read before they are written,
 * so with calloc each small page would fault twice.
 */
static struct mark *make_marks(size_t count)
{
	const size_t huge_page = 2 << 20, size = roundup(count * sizeof(struct mark), huge_page);
	struct mark *marks;

	if (size == huge_page)
		return calloc(count, sizeof(*marks));
	marks = aligned_alloc(huge_page, size);
	if (!marks)
		return NULL;
	madvise(marks, size, MADV_HUGEPAGE);
	return memset(marks, 0, count * sizeof(*marks));
}

bool gaps_read(struct gaps *gaps, const struct image *image, const struct table *known,
	       uint64_t *code_digest, struct deltac_error *err)
{
	struct reader r = { .gaps = gaps, .walk = table_gaps(known, &image->code) };
	bool ok;

	*gaps = (struct gaps){ .arch = image->arch };
	r.has_gap = gap_next(&r.walk);
	ok = code_digest_of(image, take_piece, &r, code_digest, err);
	if (gaps->arch->has_slow_decoder && gaps->bytes.len >= MEMO_FROM_BYTES)
		gaps->memo = calloc(1, sizeof(*gaps->memo));
	return ok && ((gaps->marks = make_marks(gaps->bytes.len + 1)) || fail_memory(err));
}

void gaps_free(struct gaps *gaps)
{
	vec_free(&gaps->list);
	vec_free(&gaps->bytes);
	free(gaps->marks);
	free(gaps->memo);
}

const struct gap *gaps_search(struct gaps *gaps, uint64_t vaddr)
{
	size_t before = vec_count_up_to(&gaps->list, vaddr);

	if (!before || vaddr >= gaps->list.at[before - 1].end)
		return NULL;
	return gaps->last = &gaps->list.at[before - 1];
}

/*
 * Most instructions recur, and a slow decoder such as Zydis takes half of inference's time. No
 * instruction is a prefix of another, so matching bytes mean the same instruction. The length
 * is unknown before decoding, so there are two probes: instructions of up to 3 bytes are
 * hashed by the 3 bytes at their address, and longer ones by 6.
 */
static void decode_with_memo(const struct arch *arch, struct memo *memo, const uint8_t *code,
			     uint64_t vaddr, struct insn *insn)
{
	size_t places[2];
	uint64_t head;

	memcpy(&head, code, sizeof(head));
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		size_t at = places[i] =
			(head & (i ? 0xffffffffffff : 0xffffff)) * 0x9e3779b97f4a7c15ULL >>
			(64 - MEMO_BITS);

		if (memo->shifts[at] && head << (memo->shifts[at] - 1) == memo->heads[at]) {
			*insn = memo->insns[at];
			insn->target = memo->insns[at].target + vaddr;
			return;
		}
	}
	decode(arch, code, arch->max_instruction_bytes, vaddr, insn);
	/* Instructions with a 4-byte pc-relative operand depend on their address. */
	if (insn->size <= sizeof(head) && insn->flow != FLOW_INVALID && !insn->uses_pc) {
		size_t at = places[insn->size > 3], shift = 64 - 8 * insn->size;

		memo->heads[at] = head << shift;
		memo->shifts[at] = shift + 1;
		memo->insns[at] = *insn;
		memo->insns[at].target -= vaddr;
	}
}

void gaps_decode(struct gaps *gaps, uint64_t vaddr, struct insn *insn)
{
	const struct gap *gap = gaps_find(gaps, vaddr);
	const uint8_t *code = gap ? gaps_bytes(gaps, gap, vaddr) : gaps->bytes.at;
	size_t size = gap && vaddr % gaps->arch->instruction_align == 0 ? gap->end - vaddr : 0;

	/* Two zero bytes are filler or data, even where they are a valid instruction. */
	if (gaps->arch->zeros_are_valid && size >= 2 && !code[0] && !code[1])
		size = 0;
	if (gaps->memo && size >= gaps->arch->max_instruction_bytes)
		decode_with_memo(gaps->arch, gaps->memo, code, vaddr, insn);
	else
		decode(gaps->arch, code, size, vaddr, insn);
}

uint64_t gaps_skip_padding(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gap ? vaddr + skip_padding(gaps->arch, gaps_bytes(gaps, gap, vaddr),
					  MIN(gap->end - vaddr, MAX_PADDING_BYTES))
		   : vaddr;
}

bool gaps_follows_function_end(struct gaps *gaps, uint64_t vaddr)
{
	const struct gap *gap = gaps_find(gaps, vaddr);

	return gaps->arch->follows_function_end(gaps_bytes(gaps, gap, vaddr), vaddr - gap->start,
						gap->end - vaddr, vaddr);
}
