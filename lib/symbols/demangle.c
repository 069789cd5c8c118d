/* Calls libiberty's demanglers, and bounds what they write. */
#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "base/vec.h"

/* Back references let a short name stand for one that is exponentially long. */
#define MAX_NAME_BYTES (64U << 10)

struct output {
	byte_vec text;
	jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
	struct output *out = context;

	if (out->text.len + size > MAX_NAME_BYTES || !bytes_append(&out->text, piece, size))
		longjmp(out->too_long, 1);
}

/* Rust's older scheme is valid C++ too, so it is tried first. */
static bool demangle_into(const char *name, struct output *out)
{
	if (setjmp(out->too_long))
		return false;
	if (rust_demangle_callback(name, 0, append, out))
		return true;
	out->text.len = 0;
	return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, append, out);
}

char *demangle(const char *name)
{
	struct output out = { .text = { 0 } };
	char *plain = NULL;

	if ((strncmp(name, "_Z", 2) == 0 || strncmp(name, "_R", 2) == 0) &&
	    demangle_into(name, &out) && out.text.len)
		plain = strndup((const char *)out.text.at, out.text.len);
	vec_free(&out.text);
	return plain;
}
