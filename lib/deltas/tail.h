/*
 * Appends adjacent ranges to a table faster than table_add does. A tail is a copy of the table's
 * last fields, which the compiler can keep in registers. Between tail_take and tail_give_back the
 * table must not be changed in any other way.
 */
#ifndef DELTAS_TAIL_H
#define DELTAS_TAIL_H

#include "deltas/table.h"

struct tail {
	uint16_t *lows;
	uint32_t *rule_ids;
	size_t rows;
	uint32_t last_rule;
	uint64_t base;
	/* These count from `base`. */
	uint64_t at;	/* where the next range begins */
	uint64_t limit; /* where the last must end; at most `reach` */
	uint64_t reach; /* the bytes before it are in the last page, with room for a row at each */
};

static inline uint64_t tail_address(const struct tail *tail)
{
	return tail->base + tail->at;
}

static inline struct table_mark tail_mark(const struct tail *tail)
{
	return (struct table_mark){ tail->rows, tail_address(tail) };
}

/* For ranges from the table's end up to `end`. */
static inline struct tail tail_take(const struct table *table, uint64_t end)
{
	const uint64_t base = table->end & ~PAGE_LOW_MASK, at = table->end - base;
	const uint64_t reach = base == table->last_base
				       ? MIN(PAGE_LOW_MASK + 1, at + table->room - table->rows)
				       : 0;

	return (struct tail){
		table->lows, table->rule_ids,	     table->rows, table->last_rule, base,
		at,	     MIN(end - base, reach), reach
	};
}

static inline void tail_give_back(const struct tail *tail, struct table *table)
{
	table->rows = tail->rows;
	table->last_rule = tail->last_rule;
	table->end = tail_address(tail);
}

/* To avoid a branch, the row is always written, and counted only if it is needed. */
static inline void tail_put(struct tail *tail, uint32_t rule_id)
{
	tail->lows[tail->rows] = tail->at;
	tail->rule_ids[tail->rows] = rule_id;
	tail->rows += rule_id != tail->last_rule;
	tail->last_rule = rule_id;
}

/* Goes on to ranges in [start, end), which is not empty. A gap before it gets the rule "none". */
static inline void tail_skip_to(struct tail *tail, struct table *table, uint64_t start,
				uint64_t end)
{
	if (likely(end - tail->base <= tail->reach)) {
		tail_put(tail, tail->last_rule & -(uint32_t)(start == tail_address(tail)));
		tail->at = start - tail->base;
		tail->limit = end - tail->base;
		return;
	}
	tail_give_back(tail, table);
	if (start != table->end)
		table_add(table, table->end, start, RULE_NONE);
	*tail = tail_take(table, end);
}

/*
 * Gives a rule to the next bytes, of which there must be under 2^63. Does nothing, and fails, if
 * there are none or they pass the limit.
 */
static inline bool tail_add(struct tail *tail, uint64_t size, uint32_t rule_id)
{
	const uint64_t end = tail->at + size;

	if (unlikely(!size || end > tail->limit))
		return false;
	tail_put(tail, rule_id);
	tail->at = end;
	return true;
}

#endif
