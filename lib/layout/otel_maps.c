/* OpenTelemetry's maps: their shapes, and reading a file back as its unwinder would. */
#include <stdio.h>

#include "layout/otel.h"

/* The defaults are those of upstream's BPF object, so that libbpf can reuse the pins by path. */
void otel_describe(const struct capacities *capacities, struct map maps[MAP_ROLES])
{
	for (unsigned int i = 0; i < DELTAC_OTEL_BUCKETS; i++) {
		struct map *outer = &maps[MAP_OUTER + i];
		unsigned int bucket = DELTAC_OTEL_FIRST_BUCKET + i;

		*outer = (struct map){
			.shape = { BPF_MAP_TYPE_HASH_OF_MAPS, 8, 4, capacities->files ?: 4096, 0 },
			.inner = { BPF_MAP_TYPE_ARRAY, 4, sizeof(struct deltac_otel_delta),
				   1U << bucket, BPF_F_MMAPABLE },
			.option = "--max-files",
		};
		snprintf(outer->name, sizeof(outer->name), "exe_id_to_%u_stack_deltas", bucket);
	}
	maps[MAP_PAGES] = (struct map){
		.name = "stack_delta_page_to_info",
		.shape = { BPF_MAP_TYPE_HASH, sizeof(struct deltac_otel_page_key),
			   sizeof(struct deltac_otel_page), capacities->pages ?: 40000, 0 },
		.option = "--max-pages",
	};
	maps[MAP_RULES] = (struct map){
		.name = "unwind_info_array",
		.shape = { BPF_MAP_TYPE_ARRAY, 4, sizeof(struct deltac_otel_info),
			   capacities->rules ?: 16384, 0 },
		.option = "--max-rules",
	};
}

struct found_page {
	uint64_t base;
	struct deltac_otel_page page;
};

struct reader {
	const struct otel_codec *codec;
	struct table *table;
	struct array_view deltas;
	struct map_entries infos;
	VEC(struct found_page) pages;
};

static void reader_free(struct reader *r)
{
	array_view_close(&r->deltas);
	map_entries_free(&r->infos);
	vec_free(&r->pages);
}

static struct deltac_otel_delta delta_at(const struct reader *r, size_t index)
{
	struct deltac_otel_delta delta = { 0, DELTAC_OTEL_INVALID };

	if (index < r->deltas.size / 8)
		memcpy(&delta, r->deltas.at + 8 * index, sizeof(delta));
	return delta;
}

/* Adds what a delta says for [start, end), where start is `distance` past the delta. */
static void add_delta(struct reader *r, uint16_t info, uint64_t start, uint64_t end,
		      uint32_t distance)
{
	struct otel_entry entry = { .command = info >= DELTAC_OTEL_INVALID ? info : 0 };
	uint32_t turn = 0;

	if (!entry.command && info < r->infos.count) {
		entry.info = ((const struct deltac_otel_info *)r->infos.values.at)[info];
		turn = ((const uint8_t *)&entry.info)[r->codec->merge_at] & 0x7f;
	}
	start = MAX(start, r->table->end);
	while (start < end) {
		uint64_t until = distance < turn ? MIN(end, start + turn - distance) : end;

		table_add_rule(r->table, start, until,
			       otel_entry_rule(r->codec, r->table->arch, &entry, distance));
		start = until;
		distance = turn;
	}
}

static void add_page(struct reader *r, const struct found_page *found)
{
	size_t first = found->page.first_delta, end = first + found->page.deltas;

	/* The page begins under the last delta of an earlier one. */
	for (size_t next = first ? first : 1; next <= end; next++) {
		struct deltac_otel_delta delta = delta_at(r, next - 1);
		uint32_t until = next < end ? delta_at(r, next).low : PAGE_LOW_MASK + 1;

		if (next == first)
			add_delta(r, delta.info, found->base, found->base + until,
				  PAGE_LOW_MASK + 1 - delta.low);
		else
			add_delta(r, delta.info, found->base + delta.low, found->base + until, 0);
	}
}

bool otel_read_back(const struct layout *layout, const struct map maps[MAP_ROLES], uint64_t key,
		    unsigned int outer, struct table *table, struct deltac_error *err)
{
	scoped(reader_free) struct reader r = { .codec = layout->codec, .table = table };
	scoped(map_entries_free) struct map_entries all = { 0 };

	if (!map_read(&maps[MAP_PAGES], &all, err) || !map_read(&maps[MAP_RULES], &r.infos, err) ||
	    !inner_view_open(&r.deltas, &maps[MAP_OUTER + outer], key, err))
		return false;
	for (size_t i = 0; i < all.count; i++) {
		struct deltac_otel_page_key page_key =
			((struct deltac_otel_page_key *)all.keys.at)[i];
		struct found_page found = { page_key.page,
					    ((struct deltac_otel_page *)all.values.at)[i] };

		if (page_key.file == key && found.page.bucket == DELTAC_OTEL_FIRST_BUCKET + outer &&
		    !vec_push(&r.pages, found))
			return fail_memory(err);
	}
	vec_sort(&r.pages, compare_u64);
	vec_each (found, &r.pages)
		add_page(&r, found);
	return true;
}
