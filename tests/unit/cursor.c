/* The cursor decodes integers and strings, and never reads past its end. */
#include "base/cursor.h"

#include "run.h"

#define NINE_FF "\xff\xff\xff\xff\xff\xff\xff\xff\xff"
#define NINE_80 "\x80\x80\x80\x80\x80\x80\x80\x80\x80"

static const struct {
	const char *name;
	struct bytes bytes;
	uint64_t as_unsigned;
	int64_t as_signed;
	bool fails;
} lebs[] = {
	{ "zero", BYTES("\0"), 0, 0 },
	{ "largest positive byte", BYTES("\x3f"), 63, 63 },
	{ "sign bit", BYTES("\x40"), 64, -64 },
	{ "all seven bits", BYTES("\x7f"), 127, -1 },
	{ "two bytes", BYTES("\x80\x01"), 128, 128 },
	{ "two bytes, negative", BYTES("\x80\x7f"), 16256, -128 },
	{ "padded", BYTES("\x85\x80\x80\0"), 5, 5 },
	{ "past 32 bits", BYTES("\x80\x80\x80\x80\x10"), 1ULL << 32, 1LL << 32 },
	{ "63 bits", BYTES(NINE_FF "\0"), INT64_MAX, INT64_MAX },
	{ "64 bits", BYTES(NINE_FF "\x01"), UINT64_MAX, -1 },
	{ "most negative", BYTES(NINE_80 "\x7f"), 1ULL << 63, INT64_MIN },
	{ "empty", BYTES(""), .fails = true },
	{ "cut short", BYTES("\xff"), .fails = true },
	{ "eleven bytes", BYTES(NINE_80 "\x80\0"), .fails = true },
};

START_TEST(leb128)
{
	struct cursor u = cursor_over(lebs[_i].bytes.at, lebs[_i].bytes.size);
	struct cursor s = u;

	ck_assert_msg(cursor_uleb(&u) == lebs[_i].as_unsigned && u.failed == lebs[_i].fails &&
			      !cursor_left(&u),
		      "%s, unsigned", lebs[_i].name);
	ck_assert_msg(cursor_sleb(&s) == lebs[_i].as_signed && s.failed == lebs[_i].fails &&
			      !cursor_left(&s),
		      "%s, signed", lebs[_i].name);
}
END_TEST

START_TEST(integers_are_little_endian)
{
	struct cursor c = cursor_over("\1\2\3\4\5\6\7\x08\x09\x0a\x0b\x0c\x0d\x0e\xff", 15);

	ck_assert_uint_eq(cursor_u8(&c), 0x01);
	ck_assert_uint_eq(cursor_u16(&c), 0x0302);
	ck_assert_uint_eq(cursor_u32(&c), 0x07060504);
	ck_assert_uint_eq(cursor_u64(&c), 0xff0e0d0c0b0a0908);
	ck_assert(!c.failed && !cursor_left(&c));
}
END_TEST

START_TEST(failure_sticks)
{
	struct cursor c = cursor_over("\1\2\3", 3);

	ck_assert_uint_eq(cursor_u32(&c), 0);
	ck_assert_uint_eq(cursor_u8(&c), 0);
	ck_assert_uint_eq(cursor_uleb(&c), 0);
	ck_assert(c.failed && cursor_cut(&c, 0).failed);
}
END_TEST

START_TEST(huge_size_does_not_wrap)
{
	struct cursor c = cursor_over("\1\2\3", 3);

	ck_assert(cursor_from(c, UINT64_MAX).failed);
	ck_assert_ptr_null(cursor_take(&c, UINT64_MAX));
}
END_TEST

START_TEST(cut_ends_before_its_parent)
{
	struct cursor c = cursor_over("\1\2\3", 3);
	struct cursor part = cursor_cut(&c, 1);

	ck_assert_uint_eq(cursor_u16(&part), 0);
	ck_assert_uint_eq(cursor_u16(&c), 0x0302);
	ck_assert(part.failed && !c.failed);
}
END_TEST

START_TEST(string_must_end_inside)
{
	struct cursor c = cursor_over("zR\0ab", 5);

	ck_assert_str_eq(cursor_string(&c), "zR");
	ck_assert(!c.failed);
	ck_assert_str_eq(cursor_string(&c), "");
	ck_assert(c.failed);
}
END_TEST

UNIT_TESTS(cursor)
{
	add_table_test(tc, leb128, lebs);
	tcase_add_test(tc, integers_are_little_endian);
	tcase_add_test(tc, failure_sticks);
	tcase_add_test(tc, huge_size_does_not_wrap);
	tcase_add_test(tc, cut_ends_before_its_parent);
	tcase_add_test(tc, string_must_end_inside);
}
