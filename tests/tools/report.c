/*
 * Usage: report OUTPUT|hottest PERIOD_NS TITLE <FOLDED
 *
 * Makes a profile of folded text, and writes it in OUTPUT's format or prints its hottest
 * functions. A frame is NAME[@FILE[@BUILD_ID[@ADDRESS[@LANGUAGE]]]], and then _[k], _[i] or _[fp]
 * if it is such. %XX in a name stands for that byte. Lines are neither merged nor sorted.
 */
#include <err.h>
#include <inttypes.h>
#include <search.h>
#include <string.h>

#include "report/report.h"

/* Static, so that LeakSanitizer sees only what the writers lose. */
static struct profile profile = { .start_ns = 1700000000000000000, .duration_ns = 2500000000 };
static char *input;

static void need(bool has_memory)
{
	if (!has_memory)
		errx(1, "out of memory");
}

static char *decode(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (from[0] == '%' && from[1] && from[2]) {
			*to++ = strtoul((char[]){ from[1], from[2], 0 }, NULL, 16);
			from += 2;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return text;
}

static bool cut_suffix(char *text, const char *suffix)
{
	size_t len = strlen(text), suffix_len = strlen(suffix);

	if (len < suffix_len || strcmp(text + len - suffix_len, suffix) != 0)
		return false;
	text[len - suffix_len] = '\0';
	return true;
}

static uint32_t add_frame(char *text)
{
	struct profile_frame frame = { .is_kernel = cut_suffix(text, "_[k]") };

	frame.is_guess = cut_suffix(text, "_[fp]");
	frame.kind = cut_suffix(text, "_[i]") ? FRAME_INLINED : FRAME_NATIVE;
	frame.function = decode(strsep(&text, "@"));
	frame.file = strsep(&text, "@") ?: frame.is_kernel ? "[kernel]" : "/bin/program";
	frame.build_id = strsep(&text, "@") ?: "";
	frame.address = text ? strtoull(strsep(&text, "@"), NULL, 16) : 0x1000;
	if (text) {
		frame.kind = FRAME_INTERPRETED;
		frame.language = frame.language_name = text;
		frame.source = frame.file;
	}
	need(vec_push(&profile.frames, frame));
	return profile.frames.len - 1;
}

/* The frames of all stacks, by their text. */
struct known_frame {
	char *text;
	uint32_t index;
};

static void *known_frames;

static int compare_known(const void *a, const void *b)
{
	return strcmp(((const struct known_frame *)a)->text, ((const struct known_frame *)b)->text);
}

static uint32_t frame_index(char *text)
{
	struct known_frame key = { .text = text }, *frame;
	struct known_frame **found = tfind(&key, &known_frames, compare_known);

	if (found)
		return (*found)->index;
	need((frame = malloc(sizeof(*frame))) != NULL);
	need((frame->text = strdup(text)) != NULL);
	frame->index = add_frame(text);
	need(tsearch(frame, &known_frames, compare_known));
	return frame->index;
}

static void add_stack(char *line)
{
	static const char incomplete[] = "[incomplete: ";
	struct profile_stack stack = { 0 };
	char *space = strrchr(line, ' ');
	u32_vec frames = { 0 };

	if (!space)
		errx(1, "a line has no count");
	*space = '\0';
	stack.count = strtoull(space + 1, NULL, 10);
	for (char *at; (at = strrchr(line, ';'));) {
		*at++ = '\0';
		if (strncmp(at, incomplete, strlen(incomplete)) == 0 && cut_suffix(at, "]"))
			stack.incomplete = decode(at + strlen(incomplete));
		else
			need(vec_push(&frames, frame_index(at)));
	}
	stack.command = decode(line);
	stack.frames = frames.at;
	stack.depth = frames.len;
	need(vec_push(&profile.stacks, stack));
}

static bool print_hottest(struct deltac_error *error)
{
	scoped_free hot_vec hot = { 0 };

	if (!report_hottest(&profile, false, &hot, error))
		return false;
	vec_each (row, &hot)
		printf("%" PRIu64 " %" PRIu64 " %s %s\n", row->self, row->total, row->function,
		       row->file);
	return true;
}

static bool write_file(const char *path, struct deltac_error *error)
{
	const struct report_format *format = report_format_for(path);
	FILE *out;
	bool ok;

	if (!format)
		errx(2, "no such format");
	out = fopen(path, "w");
	if (!out)
		err(1, "%s", path);
	ok = format->write(&profile, out, error);
	fclose(out);
	return ok;
}

int main(int argc, char **argv)
{
	struct deltac_error error = { 0 };
	size_t room = 0;

	if (argc != 4)
		errx(2, "usage: report OUTPUT|hottest PERIOD_NS TITLE <FOLDED");
	profile.period_ns = strtoull(argv[2], NULL, 10);
	profile.title = decode(argv[3]);
	if (getdelim(&input, &room, '\0', stdin) > 0)
		for (char *rest = input, *line; (line = strsep(&rest, "\n")) && *line;)
			add_stack(line);
	if (!(strcmp(argv[1], "hottest") == 0 ? print_hottest(&error)
					      : write_file(argv[1], &error)))
		errx(1, "%s", error.cause);
	return 0;
}
