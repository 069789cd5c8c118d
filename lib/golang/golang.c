/*
 * Walks the functions of .gopclntab. A few in Go's runtime are known by name and get special
 * rules; frame.c handles the rest.
 */
#include "golang/golang.h"

#include <fnmatch.h>

#include "golang/frame.h"

#define WINDOW_BYTES (256U << 10)

enum role {
	ORDINARY,
	ROOT,	      /* it has no caller */
	BECOMES_ROOT, /* it has none after it has switched stacks */
	/*
	 * These switch from a goroutine's stack to the system stack, and each records the old
	 * stack in its own way.
	 */
	SYSTEMSTACK,
	MORESTACK,
	CGOCALL,
	/*
	 * A signal handler fakes a call to it. With a link register, the handler also pushes a
	 * frame that no rule can pop.
	 */
	INJECTED,
};

static enum role role_of(const struct go_function *function)
{
	static const struct {
		const char *pattern;
		enum role role;
	} roles[] = {
		/* Flagged as a top frame, but it returns to the kernel's trampoline. */
		{ "runtime.sigtramp", ORDINARY },
		/* These start over at the base of the scheduler's stack, or of a new thread's. */
		{ "runtime.mcall", BECOMES_ROOT },
		{ "runtime.clone", BECOMES_ROOT },
		{ "runtime.systemstack", SYSTEMSTACK },
		{ "runtime.morestack", MORESTACK },
		{ "runtime.asmcgocall", CGOCALL },
		{ "runtime.asyncPreempt", INJECTED },
		{ "runtime.debugCallV2", INJECTED },
		{ "runtime.sigpanic", INJECTED },
		/* The program's entry, unless it is a library's constructor. */
		{ "_rt0_*_lib*", ORDINARY },
		{ "_rt0_*", ROOT },
	};

	for (size_t i = 0; i < ARRAY_LEN(roles); i++)
		if (strncmp(function->name, roles[i].pattern, 5) == 0 &&
		    (*function->name == '_' ? fnmatch(roles[i].pattern, function->name, 0)
					    : strcmp(roles[i].pattern, function->name)) == 0)
			return roles[i].role;
	return function->flags & GO_TOP_FRAME ? ROOT : ORDINARY;
}

static bool is_sigreturn(const struct arch *arch, const uint8_t *code, size_t size)
{
	for (const struct code_pattern *pattern = arch->sigreturn; pattern->size; pattern++)
		if (size >= pattern->size && memcmp(code, pattern->bytes, pattern->size) == 0)
			return true;
	return false;
}

/*
 * A signal trampoline's first byte is a return address, so unwinders look up the padding
 * before it. The row covers that too, if it is free.
 */
static void add_signal(struct table *table, const struct range *code, uint64_t start, uint64_t end)
{
	unsigned int padding = table->arch->instruction_align;

	if (table->end && start - MAX(table->end, code->start) >= padding)
		start -= padding;
	table_add_rule(table, start, end, rule_of_kind(DELTAC_SIGNAL, DELTAC_FROM_GO));
}

static bool add_function(struct go_frame *frame, const struct range *code)
{
	struct table *table = frame->table;
	uint64_t start = frame->function->range.start, end = vec_last(&frame->stretches)->end;
	enum role role = role_of(frame->function);

	frame->becomes_root = role == BECOMES_ROOT;
	frame->hint = role == SYSTEMSTACK ? DELTAC_HINT_GO_SYSTEMSTACK
		      : role == MORESTACK ? DELTAC_HINT_GO_MORESTACK
		      : role == CGOCALL	  ? DELTAC_HINT_GO_CGOCALL
					  : DELTAC_HINT_NONE;
	if (is_sigreturn(table->arch, frame->code, end - start))
		add_signal(table, code, start, end);
	else if (role == ROOT)
		table_add_rule(table, start, end, rule_of_kind(DELTAC_STOP, DELTAC_FROM_GO));
	else if (role == INJECTED && table->arch->link != ARCH_NO_REGISTER)
		table_add_rule(table, start, end, rule_unsupported(DELTAC_WHY_SP, DELTAC_FROM_GO));
	else
		return go_frame_add_rows(frame);
	return true;
}

static void frame_free(struct go_frame *frame)
{
	vec_free(&frame->stretches);
	vec_free(&frame->steps);
}

bool golang_compile(const struct image *image, const struct go_table *go, warning_sink *warn,
		    struct table *table, struct deltac_error *err)
{
	struct go_function function;
	scoped(frame_free) struct go_frame frame = { .table = table, .function = &function };
	scoped_free byte_vec bytes = { 0 };
	struct range window = { 0 };
	uint64_t reached = 0;
	size_t damaged = 0;

	table_init(table, image->arch);
	for (size_t i = 0; i < go->header.function_count && !table->failure; i++) {
		const struct range *code = NULL;
		bool is_valid = go_function_at(go, i, &function) &&
				function.range.start >= reached &&
				function.range.start % image->arch->instruction_align == 0 &&
				(code = image_code_at(image, function.range.start));

		if (is_valid && !function.sizes_at)
			continue;
		if (is_valid) {
			reached = function.range.end = MIN(function.range.end, code->end);
			if (!go_frame_sizes(go, &function, &frame.stretches))
				return fail_memory(err);
		}
		if (!is_valid || !frame.stretches.len) {
			damaged++;
			continue;
		}
		if (function.range.end > window.end) {
			window.start = function.range.start;
			window.end = MAX(reached, window.start + MIN(code->end - window.start,
								     WINDOW_BYTES));
			if (!image_read(image, window, &bytes, err))
				return false;
		}
		frame.code = bytes.at + (function.range.start - window.start);
		if (!add_function(&frame, code))
			return fail_memory(err);
	}
	if (damaged)
		warn_about(warn, image->file->path, "%zu unusable function%s in .gopclntab",
			   damaged, damaged == 1 ? "" : "s");
	return table_finish(table, err);
}
