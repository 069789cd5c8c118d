/*
 * Libraries that most runs of `build` do not need are loaded at the first call of one of their
 * functions. Loading them all would add a third to the time that it takes for python3.
 *
 * The command defines each function that it uses, to load the library and forward the call, and
 * --as-needed then drops the library from the link. A function that is not listed brings it back,
 * which tests/cli/usage/start_up.py notices. libdeltac links its libraries in the usual way.
 */
#ifndef CMD_DELAYED_H
#define CMD_DELAYED_H

#include "base/lazy.h"

/* These load a library now. Like the first call, they end the process with a message on failure. */
void delayed_load_jansson(void);
void delayed_load_libdw(void);
void delayed_load_libelf(void);
void delayed_load_zlib(void);
void delayed_load_zydis(void);

/* Loads all that compiling a file may need, for a process that may later be unable to. */
void delayed_load_for_compiler(void);

/* For the files that list functions. */
void delayed_open_or_exit(struct lazy_library *library);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define EACH_1(F, a) F(a, p1)
#define EACH_2(F, a, ...) F(a, p2), EACH_1(F, __VA_ARGS__)
#define EACH_3(F, a, ...) F(a, p3), EACH_2(F, __VA_ARGS__)
#define EACH_4(F, a, ...) F(a, p4), EACH_3(F, __VA_ARGS__)
#define EACH_5(F, a, ...) F(a, p5), EACH_4(F, __VA_ARGS__)
#define EACH_6(F, a, ...) F(a, p6), EACH_5(F, __VA_ARGS__)
#define EACH_7(F, a, ...) F(a, p7), EACH_6(F, __VA_ARGS__)
#define EACH_8(F, a, ...) F(a, p8), EACH_7(F, __VA_ARGS__)
#define NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
/* F(type, name) for each of up to eight types, with a name that is made up. */
#define EACH_PARAMETER(F, ...)                                                                \
	NINTH(__VA_ARGS__, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, EACH_2, EACH_1, 0) \
	(F, __VA_ARGS__)
#define AS_PARAMETER(type, name) type name
#define AS_ARGUMENT(type, name) name

/* Defines a LAZY_LIBRARY, and delayed_load_TABLE. */
#define DELAYED_LIBRARY(table, file_name, FUNCTIONS)            \
	LAZY_LIBRARY(table, file_name, FUNCTIONS);              \
	static void load_once(void)                             \
	{                                                       \
		delayed_open_or_exit(&table##_library);         \
	}                                                       \
	void delayed_load_##table(void)                         \
	{                                                       \
		static pthread_once_t once = PTHREAD_ONCE_INIT; \
                                                                \
		pthread_once(&once, load_once);                 \
	}

/* Defines a function that calls load(), and then its namesake in a LAZY_LIBRARY's table. */
#define DELAYED_FUNCTION(load, table, name, result, ...)                     \
	result name(EACH_PARAMETER(AS_PARAMETER, __VA_ARGS__))               \
	{                                                                    \
		load();                                                      \
		return table.name(EACH_PARAMETER(AS_ARGUMENT, __VA_ARGS__)); \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
