/* Operations on a blob in memory that need no encoding or decoding. */
#include "deltas/blob.h"

#include "deltas/starts.h"

void blob_free(struct blob *blob)
{
	table_free(&blob->table);
	free(blob->path);
	free(blob->start_exceptions.at);
	*blob = (struct blob){ 0 };
}

bool blob_count(struct blob *blob, struct deltac_error *err)
{
	if (!table_coverage(&blob->table, &blob->details, err))
		return false;
	blob->info.rows = blob->table.rows;
	blob->info.pages = blob->table.pages.len;
	blob->info.covered_bytes = blob->details.covered;
	blob->info.inferred_bytes = blob->details.inferred;
	blob->info.unsupported_bytes = blob->details.unsupported;
	return true;
}

void blob_info_drop_inferred(struct blob_info *info)
{
	info->sources &= ~(SOURCES_OF_CODE | SOURCES_THOROUGH);
}

bool blob_drop_inferred(struct blob *blob, struct deltac_error *err)
{
	const bool keeps_starts =
		blob->has_starts && blob->info.sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE);
	scoped_free u64_vec starts = { 0 };

	if (!(blob->info.sources & SOURCES_OF_CODE))
		return true;
	if (keeps_starts && !blob_list_starts(blob, &starts, err))
		return false;
	blob->has_starts = false;
	vec_free(&blob->start_exceptions);
	blob_info_drop_inferred(&blob->info);
	blob->info.identity.code_digest = 0;
	if (!(blob->info.sources & SOURCE_BIT(DELTAC_FROM_GO)))
		blob->info.identity.excerpt_digest = 0;
	blob->info.size = 0;
	return table_keep_sources(&blob->table, ~SOURCES_OF_CODE, err) &&
	       (!keeps_starts || blob_set_starts(blob, &starts, err)) && blob_count(blob, err);
}

uint32_t blob_rank(unsigned int sources, unsigned int revision)
{
	return !!(sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)) << 18 |
	       !!(sources & SOURCE_BIT(DELTAC_FROM_INFERENCE)) << 17 | revision << 1 |
	       !!(sources & SOURCES_THOROUGH);
}
