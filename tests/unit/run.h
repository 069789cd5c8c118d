/* What every file of unit tests needs: the Check library, and macros to register tests. */
#ifndef UNIT_RUN_H
#define UNIT_RUN_H

#include "base/error.h"

/* Check has a macro of this name too, and tests use neither. */
#undef fail
#include <check.h>

struct bytes {
	const char *at;
	size_t size;
};

/* A string literal, without its final NUL. */
#define BYTES(literal)                       \
	{                                    \
		literal, sizeof(literal) - 1 \
	}

TCase *unit_case(const char *name);

/* Begins the function that adds a file's tests to `tc`. A constructor calls it before main. */
#define UNIT_TESTS(name)                                        \
	static void add_tests(TCase *tc);                       \
	__attribute__((constructor)) static void announce(void) \
	{                                                       \
		add_tests(unit_case(#name));                    \
	}                                                       \
	static void add_tests(TCase *tc)

#define add_table_test(tc, test, table) tcase_add_loop_test(tc, test, 0, ARRAY_LEN(table))

/* For a call that takes `&err` and has to succeed. */
#define assert_ok(call)                                          \
	do {                                                     \
		struct deltac_error err = { 0 };                 \
                                                                 \
		ck_assert_msg(call, "%s: %s", #call, err.cause); \
	} while (0)

#endif
