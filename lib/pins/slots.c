/* Finds, shares and frees slots in a copy of the rule array, and writes the changes back. */
#include "pins/slots.h"

static struct deltac_otel_info *record_in(const struct slots *slots, size_t slot)
{
	return (struct deltac_otel_info *)slots->array.values.at + slot;
}

static bool is_free(const struct slots *slots, size_t slot)
{
	static const struct deltac_otel_info zeros;

	return memcmp(record_in(slots, slot), &zeros, sizeof(zeros)) == 0;
}

static bool index_slot(struct slots *slots, size_t slot)
{
	uint32_t number;

	if (!vec_reserve(&slots->slot_of, 1))
		return false;
	number = intern_add(&slots->known, record_in(slots, slot));
	if (number == slots->slot_of.len)
		slots->slot_of.at[slots->slot_of.len++] = slot;
	slots->used++;
	return number != INTERN_NONE;
}

static bool index_all(struct slots *slots, struct deltac_error *err)
{
	intern_free(&slots->known);
	slots->slot_of.len = slots->used = slots->next_free = 0;
	for (size_t slot = 0; slot < slots->array.count; slot++)
		if (!is_free(slots, slot) && !index_slot(slots, slot))
			return fail_memory(err);
	return true;
}

bool slots_read(struct slots *slots, const struct map *map, struct deltac_error *err)
{
	*slots = (struct slots){ .map = map, .known = INTERN_OF(struct deltac_otel_info) };
	return map_read(map, &slots->array, err) && index_all(slots, err);
}

void slots_free(struct slots *slots)
{
	map_entries_free(&slots->array);
	intern_free(&slots->known);
	vec_free(&slots->slot_of);
	vec_free(&slots->unwritten);
}

bool slots_claim(struct slots *slots, const struct intern *infos, uint16_t *slot_numbers,
		 struct deltac_error *err)
{
	size_t missing = 0;

	for (uint32_t i = 0; i < infos->count; i++) {
		uint32_t number = intern_find(&slots->known, intern_at(infos, i));

		slot_numbers[i] = number == INTERN_NONE ? UINT16_MAX : slots->slot_of.at[number];
		missing += number == INTERN_NONE;
	}
	if (missing > slots->array.count - slots->used)
		return fail_full(err, slots->map);
	for (uint32_t i = 0; i < infos->count; i++) {
		if (slot_numbers[i] != UINT16_MAX)
			continue;
		while (!is_free(slots, slots->next_free))
			slots->next_free++;
		if (!vec_push(&slots->unwritten, slots->next_free))
			return fail_memory(err);
		slot_numbers[i] = slots->next_free;
		memcpy(record_in(slots, slots->next_free), intern_at(infos, i), infos->item_size);
		if (!index_slot(slots, slots->next_free))
			return fail_memory(err);
	}
	return true;
}

bool slots_write(struct slots *slots, struct deltac_error *err)
{
	scoped_free VEC(struct deltac_otel_info) records = { 0 };

	vec_each (slot, &slots->unwritten)
		if (!vec_push(&records, *record_in(slots, *slot)))
			return fail_memory(err);
	if (!map_write(slots->map, slots->unwritten.at, records.at, records.len, err))
		return false;
	slots->unwritten.len = 0;
	return true;
}

bool slots_release(struct slots *slots, const struct slot_bitmap *keep, struct deltac_error *err)
{
	for (size_t slot = 0; slot < slots->array.count; slot++) {
		if (is_free(slots, slot) || keep->words[slot / 64] >> slot % 64 & 1)
			continue;
		if (!vec_push(&slots->unwritten, slot))
			return fail_memory(err);
		*record_in(slots, slot) = (struct deltac_otel_info){ 0 };
	}
	return slots_write(slots, err) && index_all(slots, err);
}
