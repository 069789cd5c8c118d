/* Turns the parts of a struct deltac_name into text, and keeps the results by key. */
#include "runtimes/frame_names.h"

#include "base/cursor.h"
#include "runtimes/runtime.h"

#define UNKNOWN "[unknown]"
#define UNKNOWN_MARK "?"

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

/*
 * JavaScript has a code point beyond U+FFFF as two surrogates, and Java as three bytes for each of
 * those. Takes such a pair and returns its code point, or else takes nothing and returns 0.
 */
static uint32_t take_surrogates(struct cursor *c, unsigned int width)
{
	struct cursor ahead = *c;
	uint32_t units[2];

	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		const uint32_t unit = cursor_uint(&ahead, width ?: 3);

		units[i] = width ? unit
			   : (unit & 0xc0c0ff) == 0x8080ed
				   ? 0xd000 | (unit >> 2 & 0xfc0) | (unit >> 16 & 0x3f)
				   : 0;
	}
	if (units[0] >> 10 != 0xd800 >> 10 || units[1] >> 10 != 0xdc00 >> 10)
		return 0;
	*c = ahead;
	return 0x10000 + ((units[0] & 0x3ff) << 10 | (units[1] & 0x3ff));
}

/* NULL for a part that is not set. It ends at its first NUL. */
static const char *keep_part(struct string_pool *texts, const struct deltac_name *name, size_t part)
{
	const unsigned int flags = name->parts[part].flags, width = flags & DELTAC_TEXT_WIDTH;
	struct cursor all = cursor_over(name->data, 8 * MIN(name->words, ARRAY_LEN(name->data)));
	char text[2 * sizeof(name->data) + 1], *end = text;
	struct cursor c;
	uint32_t pair, point = 0;

	cursor_take(&all, 8UL * name->parts[part].first_word);
	c = cursor_cut(&all, name->parts[part].size);
	if (!(flags & DELTAC_TEXT_IS_SET) || width & (width - 1) || all.failed)
		return NULL;
	while ((pair = take_surrogates(&c, width)) || (point = cursor_uint(&c, width ?: 1))) {
		if (pair || width)
			end = put_utf8(end, pair ?: point);
		else
			*end++ = (char)point;
	}
	*end = '\0';
	return string_pool_format(texts, "%s%s%s", flags & DELTAC_TEXT_LACKS_START ? "..." : "",
				  text, flags & DELTAC_TEXT_LACKS_END ? "..." : "");
}

struct source_frame frame_name_text(struct string_pool *texts, const struct deltac_name *name,
				    unsigned int line)
{
	const struct runtime *runtime = runtime_by_number(name->runtime);
	struct name_texts found = { .detail = name->detail };
	const char *function;

	for (size_t part = 0; part < DELTAC_PARTS; part++)
		found.parts[part] = keep_part(texts, name, part);
	function = runtime && runtime->name_function ? runtime->name_function(&found, texts)
						     : found.parts[DELTAC_FUNCTION];
	return (struct source_frame){
		.function = function ?: UNKNOWN,
		.source = found.parts[DELTAC_SOURCE] ?: (runtime ? runtime->builtin_source : NULL) ?: UNKNOWN,
		.line = line,
		.is_inlined = name->detail & DELTAC_IS_INLINED,
		.language = runtime ? runtime->mark : UNKNOWN_MARK,
		.language_name = runtime ? runtime->language : NULL,
	};
}

/* Sets *place to where the key's frame must be put, or to NULL if it has one. False without memory.
 */
static bool add_key(struct frame_names *names, uint64_t key, struct source_frame **place)
{
	uint32_t number;

	names->keys.item_size = sizeof(key);
	number = vec_reserve(&names->frames, 1) ? intern_add(&names->keys, &key) : INTERN_NONE;
	*place = number == names->frames.len ? &names->frames.at[names->frames.len++] : NULL;
	return number != INTERN_NONE;
}

bool frame_names_add(struct frame_names *names, uint64_t key, const struct deltac_name *name,
		     unsigned int line)
{
	struct source_frame *place;
	const bool ok = add_key(names, key, &place);

	if (place)
		*place = frame_name_text(&names->texts, name, line);
	return ok;
}

bool frame_names_put(struct frame_names *names, uint64_t key, struct source_frame frame)
{
	struct source_frame *place;
	const bool ok = add_key(names, key, &place);

	if (place) {
		*place = frame;
		place->function = string_pool_keep(&names->texts, frame.function);
		place->source = string_pool_keep(&names->texts, frame.source);
	}
	return ok;
}

const struct source_frame *frame_names_get(const struct frame_names *names, uint64_t key)
{
	const uint32_t number = names->frames.len ? intern_find(&names->keys, &key) : INTERN_NONE;

	return number == INTERN_NONE ? NULL : &names->frames.at[number];
}

struct source_frame frame_names_find(const struct frame_names *names, uint64_t key)
{
	const struct source_frame *found = frame_names_get(names, key);

	return found ? *found
		     : (struct source_frame){ .function = UNKNOWN,
					      .source = UNKNOWN,
					      .language = UNKNOWN_MARK };
}
