#include "infer/infer.h"

#define CHUNK_BYTES (1U << 20)

struct scan {
	const struct image *image;
	struct table *table;
	byte_vec bytes;
};

/* A trampoline's first byte is a return address, so unwinders look up the one before. */
static void add_signal(struct scan *scan, uint64_t gap_start, uint64_t start, uint64_t end)
{
	start -=
		MIN(scan->image->arch->instruction_align, start - MAX(gap_start, scan->table->end));
	if (start < end)
		table_add_rule(scan->table, start, end,
			       rule_of_kind(DELTAC_SIGNAL, DELTAC_FROM_INFERENCE));
}

static bool scan_gap(struct scan *scan, struct range gap, struct deltac_error *err)
{
	const struct code_pattern *pattern = scan->image->arch->sigreturn;

	for (uint64_t at = gap.start; gap.end - at >= pattern->size;) {
		const uint8_t *hit;

		if (!image_read(scan->image,
				(struct range){ at, at + MIN(gap.end - at, CHUNK_BYTES) },
				&scan->bytes, err))
			return false;
		hit = memmem(scan->bytes.at, scan->bytes.len, pattern->bytes, pattern->size);
		if (hit) {
			at += hit - scan->bytes.at + pattern->size;
			add_signal(scan, gap.start, at - pattern->size, at);
		} else {
			at += scan->bytes.len - pattern->size + 1;
		}
	}
	return true;
}

bool infer_rules(const struct image *image, const struct table *known, struct table *inferred,
		 struct deltac_error *err)
{
	struct scan scan = { .image = image, .table = inferred };
	struct row row = table_rows(known);
	bool has_row = row_next(&row), ok = true;

	table_init(inferred, image->arch);
	vec_each (code, &image->code) {
		for (uint64_t at = code->start; ok && at < code->end;) {
			struct range gap = { at, code->end };

			while (has_row && (row.end <= at || row.rule_id == RULE_NONE))
				has_row = row_next(&row);
			if (has_row && row.start < code->end)
				gap.end = MAX(row.start, at);
			ok = gap.end - gap.start < 16 || scan_gap(&scan, gap, err);
			if (gap.end < code->end && row_rule(&row)->kind == DELTAC_SIGNAL &&
			    row.end - row.start == image->arch->sigreturn->size)
				add_signal(&scan, gap.start, gap.end, gap.end);
			at = gap.end < code->end ? row.end : code->end;
		}
	}
	vec_free(&scan.bytes);
	return ok && table_finish(inferred, err);
}
