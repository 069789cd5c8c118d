/*
 * The call tree can have a hundred million nodes, so it is never built. Since the chains are
 * sorted, a node is a contiguous range of them. A heap yields the widest node that is not yet
 * chosen, and only a chosen node is split into its callees.
 */
#include "report/boxes.h"

#include <string.h>

typedef VEC(struct box) box_heap;

/* Widest first. Ties go to the shallower box, so that equal stacks are cut at the same depth. */
static bool goes_before(const struct box *a, const struct box *b)
{
	return (COMPARE(b->count, a->count) ?: COMPARE(a->row, b->row) ?:
			 COMPARE(a->start, b->start)) < 0;
}

static bool heap_push(box_heap *heap, struct box box)
{
	size_t at = heap->len;

	if (!vec_push(heap, box))
		return false;
	for (; at && goes_before(&box, &heap->at[(at - 1) / 2]); at = (at - 1) / 2)
		heap->at[at] = heap->at[(at - 1) / 2];
	heap->at[at] = box;
	return true;
}

static struct box heap_pop(box_heap *heap)
{
	struct box top = heap->at[0], last = heap->at[--heap->len];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < heap->len; at = child) {
		if (child + 1 < heap->len && goes_before(&heap->at[child + 1], &heap->at[child]))
			child++;
		if (!goes_before(&heap->at[child], &last))
			break;
		heap->at[at] = heap->at[child];
	}
	heap->at[at] = last;
	return top;
}

/* Returns the first chain in (first, end) whose label at `level` differs from first's, or end. */
static size_t run_end(const struct chains *chains, size_t first, size_t end, size_t level)
{
	uint32_t label = chain_label(chains, &chains->list.at[first], level);

	while (end - first > 1) {
		size_t middle = first + (end - first) / 2;

		if (chain_label(chains, &chains->list.at[middle], level) == label)
			first = middle;
		else
			end = middle;
	}
	return end;
}

/* starts[i] is the number of samples in the chains before chain i. */
static bool push_callees(box_heap *heap, const struct box *caller, const struct chains *chains,
			 const uint64_t *starts)
{
	size_t level = caller->row, first = caller->first;

	/* A chain that ends at the caller sorts first, and has no callee. */
	if (first < caller->end && chains->list.at[first].len == level)
		first++;
	while (first < caller->end) {
		size_t end = run_end(chains, first, caller->end, level);
		uint32_t label = chain_label(chains, &chains->list.at[first], level);
		struct box callee = {
			.label = chains->labels.at[label],
			.row = caller->row + 1,
			.start = starts[first],
			.count = starts[end] - starts[first],
			.first = first,
			.end = end,
		};

		if (!heap_push(heap, callee))
			return false;
		first = end;
	}
	return true;
}

static int compare_places(const void *left, const void *right)
{
	const struct box *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->row, b->row);
}

bool boxes_choose(struct boxes *boxes, const struct chains *chains, size_t budget, size_t overhead)
{
	size_t count = chains->list.len;
	scoped_free uint64_t *starts = calloc(count + 1, sizeof(*starts));
	scoped_free box_heap heap = { 0 };

	if (!starts)
		return false;
	for (size_t i = 0; i < count; i++)
		starts[i + 1] = starts[i] + chains->list.at[i].count;
	boxes->total = starts[count];
	if (count && !heap_push(&heap, (struct box){ .count = boxes->total, .end = count }))
		return false;
	while (heap.len) {
		struct box box = heap_pop(&heap);
		size_t cost = overhead + (box.label ? strlen(box.label) : 0);

		if (cost > budget) {
			boxes->is_pruned = true;
			continue;
		}
		budget -= cost;
		boxes->rows = MAX(boxes->rows, box.row + 1);
		if (!vec_push(&boxes->list, box) || !push_callees(&heap, &box, chains, starts))
			return false;
	}
	vec_sort(&boxes->list, compare_places);
	return true;
}

void boxes_free(struct boxes *boxes)
{
	vec_free(&boxes->list);
}
