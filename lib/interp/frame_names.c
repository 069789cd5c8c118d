/* Turns the code points of a struct deltac_name into UTF-8, and keeps the results by key. */
#include "interp/frame_names.h"

#include <deltac/internal/interpreter.h>

#include "base/cursor.h"

#define UNKNOWN "[unknown]"
#define MARK_ITEM(NUMBER, name, mark, ...) [DELTAC_INTERPRETER_##NUMBER] = (mark),

static const char *const marks[] = { "?", DELTAC_EACH_INTERPRETER(MARK_ITEM) };

void frame_names_free(struct frame_names *names)
{
	intern_free(&names->keys);
	vec_free(&names->frames);
	string_pool_free(&names->texts);
}

/* Python has U+DC80 to U+DCFF for the bytes of a path that are not UTF-8, which iconv refuses. */
static char *put_utf8(char *to, uint32_t point)
{
	int more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

	if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
		*to++ = (char)point;
		return to;
	}
	*to++ = (char)(0xff80 >> more | point >> 6 * more);
	while (more--)
		*to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return to;
}

static const char *keep_text(struct string_pool *texts, struct cursor c, unsigned int width,
			     const char *before, const char *after)
{
	char text[2 * sizeof(struct deltac_name)], *end = text;
	uint32_t point;

	if (width != 1 && width != 2 && width != 4)
		return UNKNOWN;
	while ((point = cursor_uint(&c, width)))
		end = put_utf8(end, point);
	*end = '\0';
	return string_pool_format(texts, "%s%s%s", before, text, after);
}

struct source_frame frame_name_text(struct string_pool *texts, const struct deltac_name *name,
				    unsigned int line)
{
	return (struct source_frame){
		.function = keep_text(texts, cursor_over(name->function, sizeof(name->function)),
				      name->function_width, "",
				      name->flags & DELTAC_FUNCTION_IS_CUT ? "..." : ""),
		.source = keep_text(texts, cursor_over(name->source, sizeof(name->source)),
				    name->source_width,
				    name->flags & DELTAC_SOURCE_IS_CUT ? "..." : "", ""),
		.line = line,
		.language = marks[name->interpreter < ARRAY_LEN(marks) ? name->interpreter : 0],
	};
}

bool frame_names_add(struct frame_names *names, uint64_t key, const struct deltac_name *name,
		     unsigned int line)
{
	uint32_t number;

	names->keys.item_size = sizeof(key);
	number = vec_reserve(&names->frames, 1) ? intern_add(&names->keys, &key) : INTERN_NONE;
	if (number == names->frames.len)
		names->frames.at[names->frames.len++] = frame_name_text(&names->texts, name, line);
	return number != INTERN_NONE;
}

struct source_frame frame_names_find(const struct frame_names *names, uint64_t key)
{
	uint32_t number = names->frames.len ? intern_find(&names->keys, &key) : INTERN_NONE;

	return number != INTERN_NONE ? names->frames.at[number]
				     : (struct source_frame){ .function = UNKNOWN,
							      .source = UNKNOWN,
							      .language = marks[0] };
}
