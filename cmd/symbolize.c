/* `deltac symbolize`: prints the functions and lines at addresses of a file, or of files by ID. */
#include "commands.h"
#include "input.h"
#include "jit/jit.h"
#include "names/namer.h"
#include "pids.h"
#include "process/space.h"
#include "source_frames.h"
#include "tracing/child.h"

struct session {
	const struct options *options;
	struct namer namer;
	struct jit *jit;	/* of --pid, or NULL */
	const char *name;	/* of the file or ID on the command line, or NULL */
	uint64_t key;		/* of that */
	struct intern reported; /* the IDs whose failure has been printed */
	bool has_met_stray;	/* an address outside its file */
};

static void session_close(struct session *session)
{
	namer_close(&session->namer);
	jit_free(session->jit);
	intern_free(&session->reported);
}

static void print_json(const struct namer *namer, uint64_t key, uint64_t address, bool is_found)
{
	const char *language = is_found ? namer->naming.frames.at->language : NULL;
	json_t *frames = json_array();

	for (size_t i = 0; is_found && i < namer->naming.frames.len; i++)
		json_array_append_new(frames, json_source_frame(&namer->naming.frames.at[i]));
	report_item(json_pack("{s:o, s:o, s:o?, s:o, s:s?}", "address", json_address(address), "id",
			      json_key(key), "path", is_found ? json_name(namer->path) : NULL,
			      "frames", frames, "language", language));
}

static void print_text(const struct namer *namer, uint64_t address, bool is_found)
{
	const source_frame_vec *frames = &namer->naming.frames;
	struct line_text place;

	if (!is_found) {
		printf("0x%" PRIx64 " [unknown]\n", address);
		return;
	}
	vec_each (frame, frames) {
		const char *mark = frame == vec_last(frames) ? frame->language : "inlined";

		print_line("0x%" PRIx64 " %s%s%s%s%s", address, frame->function,
			   source_line_text(frame, &place), mark ? " [" : "", mark ?: "",
			   mark ? "]" : "");
	}
}

/* For a frame in no known file, whose address is the run-time one. */
static bool find_in_jit(struct session *session, uint64_t frame)
{
	const uint64_t address = session->options->frames ? frame_site(frame) : frame;
	struct naming *naming = &session->namer.naming;
	const char *name;

	if (!session->jit)
		return false;
	jit_check_inherited(session->jit, address, UINT64_MAX);
	name = jit_find(session->jit, address, UINT64_MAX).name;
	naming->frames.len = 0;
	naming->is_in_file = true;
	session->namer.path = "[jit]";
	return name && vec_push(&naming->frames,
				(struct source_frame){ .function = name, .language = "j" });
}

/* Every address gets an answer, so that a program that waits for one never waits in vain. */
static bool answer(struct session *session, uint64_t key, uint64_t given)
{
	const struct options *options = session->options;
	uint32_t reported = session->reported.count;
	struct deltac_error err;
	char name[24];
	bool is_found = (options->frames ? namer_find_frame : namer_find)(
		&session->namer, key, given, !options->no_inline, &err);

	if (options->frames && given & DELTAC_FRAME_NOT_LOADED && !is_found)
		key = 0;
	if (!key && !is_found)
		is_found = find_in_jit(session, given);
	if (options->frames)
		given = deltac_frame_address(given);
	if (options->json)
		print_json(&session->namer, key, given, is_found);
	else
		print_text(&session->namer, given, is_found);
	if (is_found && !session->namer.naming.is_in_file && !session->has_met_stray) {
		warn_about(
			print_warning, session->namer.path,
			"0x%" PRIx64
			" is in none of its segments: take the load bias off a run-time address%s",
			given, options->frames ? "" : ", and give --frames for a trace's");
		session->has_met_stray = true;
	}
	if (is_found || !key)
		return true;
	snprintf(name, sizeof(name), KEY_FORMAT, key);
	return intern_add(&session->reported, &key) >= reported &&
	       print_error(session->name && key == session->key ? session->name : name, &err);
}

/* A comment is copied to the text, so that it can part one trace from the next. */
static bool is_comment(const struct session *session, char *line)
{
	line += strspn(line, INPUT_BLANKS);
	if (*line == '#' && !session->options->json)
		print_line("%.*s", (int)strcspn(line, "\r\n"), line);
	return *line == '#';
}

static bool answer_words(struct session *session, uint64_t key, char *words, size_t number)
{
	bool ok = true;
	uint64_t address;
	char *rest;

	for (char *word = strtok_r(words, INPUT_BLANKS, &rest); word && !output_has_failed();
	     word = strtok_r(NULL, INPUT_BLANKS, &rest))
		ok &= parse_address(word, &address)
			      ? answer(session, key, address)
			      : print_line_error(number, ": '%.64s' is not a 64-bit hex address",
						 word);
	return ok;
}

static bool answer_addresses(void *context, char *line, size_t number)
{
	struct session *session = context;

	return is_comment(session, line) || answer_words(session, session->key, line, number);
}

/* An ID may lack its leading zeros here, as printf's %llx gives it. */
static bool answer_pair(void *session, char *line, size_t number)
{
	char *rest, *id = is_comment(session, line) ? NULL : strtok_r(line, INPUT_BLANKS, &rest);
	uint64_t key;

	if (!id)
		return true;
	if (!file_key_parse(id, &key) && !parse_address(id, &key))
		return print_line_error(number, ": '%.64s' is not a file ID", id);
	if (!rest[strspn(rest, INPUT_BLANKS)])
		return print_line_error(number, " has no address: expected ID ADDRESS");
	return answer_words(session, key, rest, number);
}

static bool open_named(struct session *session, const char *name)
{
	struct deltac_error err;

	session->name = name;
	if (namer_add_file(&session->namer, name, &session->key, &err))
		return true;
	return (err.sys_errno == ENOENT && file_key_parse(name, &session->key) &&
		(!session->key || namer_find(&session->namer, session->key, 0, false, &err))) ||
	       print_error(name, &err);
}

static bool open_process(struct session *session, pid_t id)
{
	scoped_free pid_vec pids = { 0 };
	struct deltac_error err;

	if (!add_process(&pids, id))
		return false;
	session->jit = jit_new(*pids.at, print_warning);
	if (!session->jit)
		return fail_memory(&err) || print_error(NULL, &err);
	jit_read(session->jit);
	jit_finish(session->jit);
	return true;
}

static enum exit_status run(const struct options *options)
{
	scoped(session_close) struct session session = { options, .reported = INTERN_OF(uint64_t) };
	bool has_pairs = strcmp(options->args[0], "-") == 0, ok = true;
	struct deltac_error err;
	uint64_t address;

	if (has_pairs != (options->arg_count == 1))
		return usage_error("expected FILE|ID and then addresses or -, or - alone");
	for (size_t i = 1; i < options->arg_count; i++)
		if (strcmp(options->args[i], "-") != 0 &&
		    !parse_address(options->args[i], &address))
			return usage_error("'%s' is not a 64-bit hex address", options->args[i]);
	if (options->pids.len > 1)
		return usage_error("expected at most one --pid");
	raise_descriptor_limit();
	if (!namer_open(&session.namer, options->store, &options->pins, &options->target.compile,
			&err))
		return status_of(print_error(NULL, &err));
	if (!has_pairs && !open_named(&session, options->args[0]))
		return EXIT_FAILED;
	if (options->pids.len && !open_process(&session, *options->pids.at))
		return EXIT_FAILED;
	if (options->json)
		report_begin_answers("addresses");
	if (has_pairs)
		ok = answer_lines(answer_pair, &session);
	for (size_t i = 1; i < options->arg_count; i++)
		ok &= parse_address(options->args[i], &address)
			      ? answer(&session, session.key, address)
			      : answer_lines(answer_addresses, &session);
	if (options->json)
		report_end(NULL);
	return status_of(ok);
}

const struct command command_symbolize = {
	.name = "symbolize",
	.arguments = "FILE|ID ADDRESS...|-\n-",
	.summary = "Print the functions and lines at some addresses",
	.details =
		"Addresses are the file's own, in hex; - reads them from standard input, and - alone reads lines of ID ADDRESS. An ID must be one that the store or the pins know. Each address gets a line for each inlined function, innermost first and marked [inlined], and then one for the physical function. With --pid, addresses of ID 0 are named by what that process says now of its JIT code, as .NET's are. Debug files are fetched only if DEBUGINFOD_URLS is set.",
	.min_args = 1,
	.max_args = ANY_NUMBER,
	.options = { OPT_FRAMES, OPT_PID, OPT_NO_INLINE, OPT_STORE, OPT_DEBUG_DIR, PIN_OPTIONS,
		     OPT_JSON },
	.run = run,
};
