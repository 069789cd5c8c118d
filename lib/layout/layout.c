/* The list of layouts. */
#include "layout/layout.h"

const struct layout *const layouts[] = { &layout_native, &layout_otel2024, &layout_otel2026, NULL };

const struct layout *layout_by_name(const char *name)
{
	const struct layout *const *layout = layouts;

	while (*layout && strcmp((*layout)->name, name) != 0)
		layout++;
	return *layout;
}

const struct layout *layout_by_number(uint32_t number)
{
	const struct layout *const *layout = layouts;

	while (*layout && (*layout)->number != number)
		layout++;
	return *layout;
}

void lowered_free(struct lowered *lowered)
{
	vec_free(&lowered->words);
	vec_free(&lowered->page_keys);
	vec_free(&lowered->pages);
	intern_free(&lowered->infos);
}
