/* File IDs equal OpenTelemetry's, and identities match only if their digests do. */
#include "fileid/fileid.h"

#include <stdio.h>

#include "base/text.h"
#include "run.h"

/* The file holds the bytes, then the output of `seq 1 LINES`. */
static const struct {
	struct bytes bytes;
	unsigned int lines;
	size_t size;
	const char *id;
	uint64_t key;
} vectors[] = {
	{ BYTES(""), 0, 0, "af5570f5a1810b7af78caf4bc70a660f", 0xaf5570f5a1810b7a },
	{ BYTES("\177ELF\0\1\2\3\4"), 0, 9, "caf6e5907166ac76eef618e5f7f59cd9",
	  0xcaf6e5907166ac76 },
	{ BYTES(""), 1000, 3893, "dd37c6575d86315eb2fe113393c635dd", 0xdd37c6575d86315e },
	{ BYTES(""), 1500, 6393, "d2e400b96022dd117c67ce89df655de5", 0xd2e400b96022dd11 },
	{ BYTES(""), 10000, 48894, "e541b1407f694af00719025ddf050312", 0xe541b1407f694af0 },
};

START_TEST(id_is_opentelemetrys)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped_free char *data = NULL;
	struct file_id id;
	char hex[33];
	size_t size;
	FILE *out = open_memstream(&data, &size);

	fwrite(vectors[_i].bytes.at, 1, vectors[_i].bytes.size, out);
	for (unsigned int line = 1; line <= vectors[_i].lines; line++)
		fprintf(out, "%u\n", line);
	fclose(out);
	ck_assert_uint_eq(size, vectors[_i].size);

	assert_ok(file_from_memory(&file, data, size, "vector", &err));
	assert_ok(file_id_of(&file, &id, &err));
	ck_assert_str_eq(text_hex(hex, id.bytes, sizeof(id.bytes)), vectors[_i].id);
	ck_assert_uint_eq(file_key(&id), vectors[_i].key);
}
END_TEST

static const struct {
	const char *name;
	struct identity a, b;
	bool match;
} pairs[] = {
	{ "equal", { .digest = 1 }, { .digest = 1 }, true },
	{ "second half of the ID", { .id.bytes[15] = 1 }, { .id.bytes[15] = 2 }, false },
	{ "digest", { .digest = 1 }, { .digest = 2 }, false },
	{ "code digest", { .code_digest = 1 }, { .code_digest = 3 }, false },
	{ "code digest on one side", { .code_digest = 1 }, { .code_digest = 0 }, true },
};

START_TEST(identities_match)
{
	ck_assert_msg(identity_matches(&pairs[_i].a, &pairs[_i].b) == pairs[_i].match &&
			      identity_matches(&pairs[_i].b, &pairs[_i].a) == pairs[_i].match,
		      "%s", pairs[_i].name);
}
END_TEST

UNIT_TESTS(fileid)
{
	add_table_test(tc, id_is_opentelemetrys, vectors);
	add_table_test(tc, identities_match, pairs);
}
