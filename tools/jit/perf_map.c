/* Parses /tmp/perf-PID.map, whose lines are START SIZE NAME, with the numbers in hex. */
#include <ctype.h>

#include "jit/sources.h"

#define MAX_LINE_BYTES (JIT_MAX_NAME_BYTES + 64)

/* A line of any other form is passed over, as perf does. */
static bool take_line(struct jit_source *source, const uint8_t *bytes, size_t size,
		      struct deltac_error *err)
{
	struct jit_block block = { .time_ns = source->read_ns, .latest_ns = source->written_ns };
	char line[MAX_LINE_BYTES + 1], *at, *name;
	uint64_t length;

	size = MIN(size, MAX_LINE_BYTES);
	while (size && isspace(bytes[size - 1]))
		size--;
	*(char *)mempcpy(line, bytes, size) = '\0';
	block.start = strtoull(line, &at, 16);
	length = strtoull(at, &name, 16);
	if (!isblank((unsigned char)*at) || !isblank((unsigned char)*name) || length > UINT32_MAX)
		return true;
	block.size = length;
	name += strspn(name, " \t");
	return jit_log_add(&source->log, block, name, strlen(name), err);
}

bool perf_map_parse(struct jit_source *source, struct cursor bytes, uint64_t left,
		    struct deltac_error *err)
{
	while (cursor_left(&bytes)) {
		const uint8_t *end = memchr(bytes.at, '\n', cursor_left(&bytes));
		size_t size = end ? (size_t)(end - bytes.at) + 1 : cursor_left(&bytes);

		if (!end && size <= MAX_LINE_BYTES && !(source->is_final && size == left))
			break;
		if (!source->is_in_long_line && !take_line(source, bytes.at, size, err))
			return false;
		source->is_in_long_line = !end;
		source->offset += size;
		left -= size;
		cursor_take(&bytes, size);
	}
	return true;
}
