/*
 * Most files need only their excerpt read (ehframe/outline.h): one pass hashes it, copies its gaps
 * and screens its flat FDEs. All the code is read where that shows a fault in the CFI, or where
 * something leads outside it. Then the rules rest on all of it, also on padding being padding, so
 * the blob gets the digest of all the code, which every later match with the file has to compute.
 *
 * Only decoding all code would show a call from code with CFI into a short gap. Where it costs
 * little, those gaps are therefore looked at, and count as read if any is more than padding.
 */
#include "compile/from_code.h"

#include "compile/excerpt.h"
#include "infer/coroutines.h"
#include "infer/infer.h"
#include "repair/screen.h"

/* Reading more would add over a tenth to the time of a build. */
#define MAX_SEARCHED_BYTES (1U << 20)

struct code_job {
	const struct code_request *request;
	const struct image *image;
	struct blob *blob;
	struct gaps gaps;
	struct screen screen;
	struct excerpt excerpt;
	uint64_t code_digest; /* 0 until all the code has been read */
	struct deltac_error *err;
};

static void code_job_free(struct code_job *r)
{
	gaps_free(&r->gaps);
	vec_free(&r->screen.suspects);
}

static bool take_code(void *context, struct range piece, const uint8_t *bytes)
{
	struct code_job *r = context;

	gaps_take_code(&r->gaps, piece, bytes);
	return screen_take_code(&r->screen, piece, bytes);
}

/* The ranges are the excerpt's, or else all the code. */
static bool read_code(struct code_job *r, const range_vec *ranges)
{
	const struct code_request *request = r->request;
	const struct code_pass pass = { r->image, ranges, request->threads, take_code, r };

	gaps_free(&r->gaps);
	if (!gaps_begin(&r->gaps, r->image, &r->blob->table, ranges))
		return fail_memory(r->err);
	if (!(ranges == &request->outline->excerpt
		      ? excerpt_read(request->binary, request->outline, &pass, &r->excerpt, r->err)
		      : code_digest_of(&pass, &r->code_digest, r->err)))
		return false;
	gaps_end(&r->gaps);
	return true;
}

static bool excerpt_is_all_code(const struct code_job *r)
{
	return ranges_size(&r->request->outline->excerpt) == r->image->code_bytes;
}

static bool read_all_code(struct code_job *r)
{
	if (r->gaps.image && excerpt_is_all_code(r)) {
		r->code_digest = r->excerpt.code_digest;
		return true;
	}
	if (!read_code(r, &r->image->code))
		return false;
	r->blob->info.identity.code_digest = r->code_digest;
	return true;
}

/* If the short gaps are all padding, no rule rests on them, and the code digest is dropped. */
static bool search_short_gaps(struct code_job *r)
{
	const size_t in_excerpt = r->gaps.size;

	if (r->image->code_bytes > MAX_SEARCHED_BYTES || excerpt_is_all_code(r))
		return true;
	if (!read_all_code(r))
		return false;
	if (r->gaps.size == in_excerpt)
		r->blob->info.identity.code_digest = r->code_digest = 0;
	return true;
}

/* Leaves the blob as it is, and clears *is_done, if some code leads to a gap that was not read. */
static bool infer(struct code_job *r, bool *is_done)
{
	struct table *table = &r->blob->table;
	scoped(table_free) struct table inferred = { 0 };
	scoped_free u64_vec trampolines = { 0 };
	struct inference_request request = { r->image,
					     table,
					     &r->gaps,
					     r->request->starts,
					     .may_read_data = r->excerpt.has_all_data,
					     .outline =
						     r->code_digest ? NULL : r->request->outline };
	const size_t starts = request.entries->len;

	if (!coroutines_find(r->image, table, &r->gaps, &trampolines, r->err) ||
	    !infer_rules(&request, &inferred, r->err))
		return false;
	*is_done = !request.needs_all_gaps;
	if (!*is_done)
		request.entries->len = starts;
	return !*is_done || (table_fill_gaps(table, &inferred, r->err) &&
			     coroutines_mark(table, &trampolines, r->err));
}

bool add_rules_from_code(const struct code_request *request, struct blob *blob,
			 struct deltac_error *err)
{
	const struct outline *outline = request->outline;
	const struct image *image = request->repair.image;
	scoped(code_job_free) struct code_job r = { request, image, blob,
						    .screen = { image->arch, &outline->flat },
						    .err = err };
	struct repair_request repair = request->repair;
	bool has_repaired, is_done = false;

	repair.suspects = &r.screen.suspects;
	if (!read_code(&r, &outline->excerpt) ||
	    !repair_table(&repair, &blob->table, &has_repaired, err))
		return false;
	blob->info.identity.excerpt_digest = r.excerpt.digest;
	if (!has_repaired && !repair.is_thorough && !outline->has_faults &&
	    !image_may_hold_libc(image) && !(search_short_gaps(&r) && infer(&r, &is_done)))
		return false;
	if (!is_done && !(read_all_code(&r) && infer(&r, &is_done)))
		return false;
	if (has_repaired)
		blob->info.sources |= SOURCE_BIT(DELTAC_FROM_REPAIR);
	if (has_repaired || repair.is_thorough)
		blob->info.identity.code_digest = r.code_digest;
	return true;
}
