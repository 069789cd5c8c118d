/* The functions of Jansson that the command uses, each with its result and its parameters. */
#include <jansson.h>

#include "delayed.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(json_array_append_new, int, json_t *, json_t *) \
	X(json_array_get, json_t *, const json_t *, size_t) \
	X(json_array_size, size_t, const json_t *) \
	X(json_delete, void, json_t *) \
	X(json_dumpf, int, const json_t *, FILE *, size_t) \
	X(json_dumps, char *, const json_t *, size_t) \
	X(json_integer, json_t *, json_int_t) \
	X(json_loadb, json_t *, const char *, size_t, size_t, json_error_t *) \
	X(json_object_get, json_t *, const json_t *, const char *) \
	X(json_object_set_new, int, json_t *, const char *, json_t *) \
	X(json_object_set_new_nocheck, int, json_t *, const char *, json_t *) \
	X(json_object_size, size_t, const json_t *) \
	X(json_object_update, int, json_t *, json_t *) \
	X(json_string, json_t *, const char *) \
	X(json_string_value, const char *, const json_t *) \
	X(json_vpack_ex, json_t *, json_error_t *, size_t, const char *, va_list) \
	X(json_vsprintf, json_t *, const char *, va_list)
/* clang-format on */

/* These have no parameters. */
#define CONSTRUCTORS(X) X(json_array) X(json_false) X(json_null) X(json_object) X(json_true)
#define ALL_FUNCTIONS(X) FUNCTIONS(X) CONSTRUCTORS(X)

DELAYED_LIBRARY(jansson, "libjansson.so.4", ALL_FUNCTIONS)

#define FORWARD(...) DELAYED_FUNCTION(delayed_load_jansson, jansson, __VA_ARGS__)
FUNCTIONS(FORWARD)

#define FORWARD_CONSTRUCTOR(name)       \
	json_t *name(void)              \
	{                               \
		delayed_load_jansson(); \
		return jansson.name();  \
	}
CONSTRUCTORS(FORWARD_CONSTRUCTOR)

json_t *json_pack(const char *format, ...)
{
	va_list arguments;
	json_t *value;

	va_start(arguments, format);
	value = json_vpack_ex(NULL, 0, format, arguments);
	va_end(arguments);
	return value;
}

json_t *json_sprintf(const char *format, ...)
{
	va_list arguments;
	json_t *value;

	va_start(arguments, format);
	value = json_vsprintf(format, arguments);
	va_end(arguments);
	return value;
}
