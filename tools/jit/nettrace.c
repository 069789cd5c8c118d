/* Takes the events about methods from a stream in .NET's nettrace format, version 4. */
#include <iconv.h>
#include <string.h>
#include <uchar.h>

#include "jit/sources.h"

#define MAGIC "Nettrace\x14\0\0\0!FastSerialization.1"
#define TAG_BEGIN 5
#define TAG_END 6
#define TRACE_OBJECT_BYTES 48
/* A method has been compiled; or, in the list at the end, has code. Both have the same fields. */
#define LOAD_EVENT 143
#define LISTED_EVENT 144 /* from the runtime's usual provider, this is an unload */
#define LIST_PROVIDER u"Microsoft-Windows-DotNETRuntimeRundown"

/* Which fields of an event's header differ from the last one's. */
enum header_flag {
	HAS_METADATA_ID = 1,
	HAS_SEQUENCE = 2,
	HAS_THREAD = 4,
	HAS_STACK = 8,
	HAS_ACTIVITY = 16,
	HAS_RELATED_ACTIVITY = 32,
	HAS_SIZE = 128,
};

struct event {
	uint64_t metadata_id, time_ns, size;
};

/* Appends a string of UTF-16 that ends in a null, as far as there is room. */
static void take_string(struct cursor *c, iconv_t to_utf8, char **to, size_t *room)
{
	char *from = (char *)cursor_take(c, 0);
	size_t size = 0;

	while (cursor_u16(c))
		size += 2;
	if (to && !c->failed)
		iconv(to_utf8, &from, &size, to, room);
}

static bool take_metadata(struct nettrace *parser, struct cursor c)
{
	const uint32_t id = cursor_u32(&c);
	const bool is_list = cursor_left(&c) >= sizeof(LIST_PROVIDER) &&
			     memcmp(cursor_take(&c, 0), LIST_PROVIDER, sizeof(LIST_PROVIDER)) == 0;

	take_string(&c, NULL, NULL, NULL);
	return cursor_u32(&c) != (is_list ? LISTED_EVENT : LOAD_EVENT) ||
	       vec_push(is_list ? &parser->listed_events : &parser->load_events, id);
}

static bool take_method(struct nettrace *parser, struct cursor c, struct jit_block block,
			iconv_t to_utf8)
{
	char name[JIT_MAX_NAME_BYTES + 1], *end = name;
	size_t room = JIT_MAX_NAME_BYTES - 1;

	block.name_at = parser->names.len;
	cursor_take(&c, 16);
	block.start = cursor_u64(&c);
	block.size = cursor_u32(&c);
	cursor_take(&c, 8);
	take_string(&c, to_utf8, &end, &room);
	*end++ = '.';
	take_string(&c, to_utf8, &end, &room);
	*end++ = '\0';
	return c.failed || (bytes_append(&parser->names, name, end - name) &&
			    vec_push(&parser->methods, block));
}

bool nettrace_commit(struct nettrace *parser, struct jit_source *source, struct deltac_error *err)
{
	bool ok = true;

	vec_sort(&parser->methods, compare_u64);
	vec_each (block, &parser->methods) {
		const char *name = (const char *)parser->names.at + block->name_at;

		/*
		 * A list has all methods again, and may overtake the events of the last ones. So it
		 * only fills gaps, and does not move the log's time.
		 */
		if (block->is_listed && jit_log_at(&source->log, block->start, UINT64_MAX))
			continue;
		if (block->is_listed)
			block->time_ns = 0;
		source->read_ns = MAX(block->time_ns, source->read_ns);
		ok = ok && jit_log_add(&source->log, *block, name, strlen(name), err);
	}
	vec_free(&parser->methods);
	vec_free(&parser->names);
	return ok;
}

void nettrace_free(struct nettrace *parser)
{
	vec_free(&parser->load_events);
	vec_free(&parser->listed_events);
	vec_free(&parser->methods);
	vec_free(&parser->names);
}

static struct cursor next_event(struct cursor *c, struct event *event)
{
	const uint8_t flags = cursor_u8(c);
	int skipped =
		(flags & HAS_SEQUENCE ? 3 : 0) + !!(flags & HAS_THREAD) + !!(flags & HAS_STACK);

	if (flags & HAS_METADATA_ID)
		event->metadata_id = cursor_uleb(c);
	while (skipped--)
		cursor_uleb(c);
	event->time_ns += cursor_uleb(c);
	cursor_take(c, 16ULL * (!!(flags & HAS_ACTIVITY) + !!(flags & HAS_RELATED_ACTIVITY)));
	if (flags & HAS_SIZE)
		event->size = cursor_uleb(c);
	return cursor_cut(c, event->size);
}

static bool is_among(const u32_vec *ids, uint64_t metadata_id)
{
	vec_each (id, ids)
		if (*id == metadata_id)
			return true;
	return false;
}

static bool take_events(struct nettrace *parser, struct cursor c, bool are_metadata,
			struct deltac_error *err)
{
	iconv_t to_utf8 = iconv_open("UTF-8", "UTF-16LE");
	struct event event = { 0 };
	bool ok = true;

	if ((intptr_t)to_utf8 == -1)
		return fail_errno(err, "cannot convert from UTF-16");
	cursor_take(&c, cursor_u16(&c) - 2ULL);
	while (ok && cursor_left(&c) && !c.failed) {
		const struct cursor payload = next_event(&c, &event);
		const bool is_listed = is_among(&parser->listed_events, event.metadata_id);

		if (are_metadata)
			ok = take_metadata(parser, payload) || fail_memory(err);
		else if (is_listed || is_among(&parser->load_events, event.metadata_id))
			ok = take_method(parser, payload,
					 (struct jit_block){ event.time_ns, event.time_ns,
							     .is_listed = is_listed },
					 to_utf8) ||
			     fail_memory(err);
	}
	iconv_close(to_utf8);
	return ok && (!c.failed || fail(err, DELTAC_CORRUPT, "an event is cut short"));
}

static bool is_named(struct cursor name, const char *text)
{
	return cursor_left(&name) == strlen(text) &&
	       memcmp(cursor_take(&name, 0), text, strlen(text)) == 0;
}

bool nettrace_parse(struct nettrace *parser, struct cursor c, struct deltac_error *err)
{
	const uint64_t end = parser->offset + cursor_left(&c);
	const uint8_t *magic;

	if (!parser->offset) {
		if (!(magic = cursor_take(&c, sizeof(MAGIC) - 1)))
			return true;
		if (memcmp(magic, MAGIC, sizeof(MAGIC) - 1) != 0)
			return fail(err, DELTAC_UNSUITABLE, "its format is not known");
		parser->offset = sizeof(MAGIC) - 1;
	}
	/* An object begins with another that names its type. All but the first are blocks. */
	while (cursor_u8(&c) == TAG_BEGIN) {
		uint32_t size = TRACE_OBJECT_BYTES;
		struct cursor name, body;

		cursor_take(&c, 10);
		name = cursor_cut(&c, cursor_u32(&c));
		cursor_u8(&c);
		if (!is_named(name, "Trace")) {
			size = cursor_u32(&c);
			cursor_take(&c, -(end - cursor_left(&c)) % 4);
		}
		body = cursor_cut(&c, size);
		if (cursor_u8(&c) != TAG_END)
			return c.failed || fail(err, DELTAC_CORRUPT, "a block has no end");
		if ((is_named(name, "MetadataBlock") || is_named(name, "EventBlock")) &&
		    !take_events(parser, body, is_named(name, "MetadataBlock"), err))
			return false;
		parser->offset = end - cursor_left(&c);
	}
	return true;
}
