/* Calls libiberty's demanglers, and bounds their output, their stack and their time. */
#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include "symbols/bounded.h"

/* Back references let a short name stand for one that is exponentially long. */
#define MAX_NAME_BYTES (64U << 10)
#define MAX_CPU_NS 200000000
#define MAX_STACK_BYTES (256U << 20)
#define SHALLOW_NAME_BYTES 1024 /* libiberty's own limit, which fits any stack */
#define QUICK_NAME_BYTES 128	/* too short for more than a million steps */
#define MAX_CUT_AT 2048

struct job {
	const char *name;
	size_t name_bytes;
	bool may_cut, is_done;
	jmp_buf too_long;
	size_t size;
	char text[MAX_NAME_BYTES];
};

static void append(const char *piece, size_t size, void *context)
{
	struct job *job = context;

	if (size > MAX_NAME_BYTES - job->size)
		longjmp(job->too_long, 1);
	memcpy(job->text + job->size, piece, size);
	job->size += size;
}

static void append_text(struct job *job, const char *text)
{
	append(text, strlen(text), job);
}

static bool try_cxx(struct job *job, const char *name, int options)
{
	job->size = 0;
	return cplus_demangle_v3_callback(name, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
					  job);
}

static bool has_any(const char *name, const char *const *codes)
{
	while (*codes && !strstr(name, *codes))
		codes++;
	return *codes;
}

/*
 * Tries the name with each list of template arguments left out, the last first, and with all that
 * follows. libiberty accepts that only for an outermost list. `encoding` is what follows "_Z".
 */
static bool try_cuts(struct job *job, const char *encoding)
{
	char cut[MAX_CUT_AT + sizeof("_ZE")];

	for (int at = (int)strnlen(encoding, MAX_CUT_AT); at--;) {
		if (encoding[at] != 'I')
			continue;
		snprintf(cut, sizeof(cut), "_Z%.*sE", at, encoding);
		if (try_cxx(job, cut, 0)) {
			append_text(job, "<...>");
			return true;
		}
	}
	return false;
}

/* Leaves out the parameters, and if need be the template arguments. */
static bool try_part(struct job *job)
{
	const char *encoding = job->name + 2, *outer = encoding + strspn(encoding, "Z");
	const char *clone = strchr(job->name, '.');

	if (!try_cxx(job, job->name, 0) && !try_cuts(job, encoding)) {
		/* A local entity, such as a lambda, whose function cannot be read. */
		if (outer == encoding || !try_cuts(job, outer))
			return false;
		append_text(job, "::...");
	}
	if (clone) {
		append_text(job, " [clone ");
		append_text(job, clone);
		append_text(job, "]");
	}
	return true;
}

static void run_cxx(void *context)
{
	struct job *job = context;

	if (!setjmp(job->too_long))
		job->is_done =
			try_cxx(job, job->name, DMGL_PARAMS) || (job->may_cut && try_part(job));
}

static void run_rust(struct job *job)
{
	if (!setjmp(job->too_long))
		job->is_done = rust_demangle_callback(job->name, 0, append, job);
}

/*
 * libiberty keeps everything on the stack: nodes and frames for each byte of the name, and 64 bytes
 * for each pair of a template and a reference.
 */
static size_t stack_bytes_for(const struct job *job)
{
	size_t templates = 0, references = 0;

	for (const char *c = job->name; *c; c++) {
		templates += *c == 'I';
		references += (*c == 'R' || *c == 'O') && (c[1] == 'T' || c[1] == 'S');
	}
	return (2U << 20) + 1024 * job->name_bytes + 64 * templates * references;
}

static char *demangle_as(const char *name, bool may_cut)
{
	/* libiberty searches for packs without printing, and backtracks in conversion operators. */
	static const char *const slow_codes[] = { "Dp", "sp", "sP", "sZ", "cv", NULL };
	scoped_free struct job *job = NULL;
	size_t name_bytes = strnlen(name, MAX_NAME_BYTES + 1), stack_bytes;

	if ((strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0) ||
	    name_bytes > MAX_NAME_BYTES || !(job = malloc(sizeof(*job))))
		return NULL;
	job->name = name;
	job->name_bytes = name_bytes;
	job->may_cut = may_cut;
	job->is_done = false;
	job->size = 0;
	/* Rust's older scheme is valid C++ too, so it is tried first. */
	run_rust(job);
	if (!job->is_done) {
		if (name_bytes <=
		    (has_any(name, slow_codes) ? QUICK_NAME_BYTES : SHALLOW_NAME_BYTES))
			run_cxx(job);
		else if ((stack_bytes = stack_bytes_for(job)) <= MAX_STACK_BYTES)
			bounded_run(run_cxx, job, stack_bytes, MAX_CPU_NS);
	}
	return job->is_done && job->size ? strndup(job->text, job->size) : NULL;
}

char *demangle_whole(const char *name)
{
	return demangle_as(name, false);
}

char *demangle(const char *name)
{
	return demangle_as(name, true);
}
