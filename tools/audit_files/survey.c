/* Lists the gaps and the unsupported rows of a table. */
#include "audit_files/survey.h"

#include "arch/decode.h"

#define WINDOW_BYTES (256U << 10)

struct surveyor {
	struct survey *survey;
	const struct image *image;
	const struct table *table;
	struct range window;
	byte_vec bytes;
	struct deltac_error *err;
};

/* Moves the window of buffered code, unless it holds the instruction at the start of the range. */
static bool read_ahead(struct surveyor *s, struct range range)
{
	const struct range *code;

	if (range.start >= s->window.start &&
	    MIN(range.end, range.start + s->image->arch->max_instruction_bytes) <= s->window.end)
		return true;
	code = image_code_at(s->image, range.start);
	s->window = (struct range){ range.start,
				    range.start + MIN(code->end - range.start, WINDOW_BYTES) };
	return image_read(s->image, s->window, &s->bytes, s->err);
}

/* Records a range that has no rule, after skipping the padding at its start. */
static bool add_gap(struct surveyor *s, struct range gap)
{
	for (size_t size; gap.start < gap.end; gap.start += size) {
		if (!read_ahead(s, gap))
			return false;
		size = skip_padding(s->image->arch, s->bytes.at + (gap.start - s->window.start),
				    MIN(gap.end, s->window.end) - gap.start);
		if (!size)
			return vec_push(&s->survey->gaps, (struct code_range){ gap, 0 }) ||
			       fail_memory(s->err);
		s->survey->padding_bytes += size;
	}
	return true;
}

static int largest_first(const void *a, const void *b)
{
	const struct range *first = a, *second = b;
	int order = COMPARE(second->end - second->start, first->end - first->start);

	return order ? order : compare_u64(a, b);
}

static bool survey_rows(struct surveyor *s)
{
	for (struct gap_walk walk = table_gaps(s->table, &s->image->code); gap_next(&walk);)
		if (!add_gap(s, walk.gap))
			return false;
	for (struct row row = table_rows(s->table); row_next(&row);) {
		const struct deltac_rule *rule = row_rule(&row);

		if (rule->kind == DELTAC_UNSUPPORTED &&
		    !vec_push(&s->survey->unsupported,
			      (struct code_range){ { row.start, row.end }, rule->reason }))
			return fail_memory(s->err);
	}
	return true;
}

bool survey_file(struct survey *survey, const struct image *image, const struct table *table,
		 struct deltac_error *err)
{
	struct surveyor s = { .survey = survey, .image = image, .table = table, .err = err };
	bool ok = survey_rows(&s);

	vec_free(&s.bytes);
	vec_sort(&survey->gaps, largest_first);
	vec_sort(&survey->unsupported, largest_first);
	return ok;
}

void survey_free(struct survey *survey)
{
	vec_free(&survey->gaps);
	vec_free(&survey->unsupported);
}
