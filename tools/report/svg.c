/*
 * Writes a flame graph as one SVG file. It needs no script to show; flame.js adds zoom and
 * search.
 */
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "report/boxes.h"
#include "report/formats.h"

/* In pixels. flame.js has the same margin, header and text measures. */
#define WIDTH 1200
#define MARGIN 10
#define HEADER_HEIGHT 74
#define ROW_HEIGHT 17
#define TEXT_INSET 3
#define CHARACTER_WIDTH 6.7
#define MIN_CHARACTERS 3

/* Limits the graph to about 20,000 boxes, which a browser still zooms without a pause. */
#define BUDGET_BYTES 3000000
#define BOX_BYTES 130

/* flame.css has a class for each kind and shade. */
#define SHADES 4

static const char style[] = {
#include "tools/report/flame.css.inc"
	0
};
static const char script[] = {
#include "tools/report/flame.js.inc"
	0
};

/* After one for each enum label_kind come the languages. */
static const struct {
	char class;
	const char *legend;
} kinds[] = {
	[LABEL_COMMAND] = { 'c', "command" },
	[LABEL_INCOMPLETE] = { 'i', "incomplete stack" },
	[LABEL_USER] = { 'u', "native" },
	[LABEL_GUESS] = { 'g', "guessed" },
	[LABEL_KERNEL] = { 'k', "kernel" },
	[LABEL_INLINED] = { 'n', "inlined" },
	[LABEL_JIT] = { 'j', "JIT" },
	[LABEL_INTERPRETED] = { 'j', "interpreted" },
	{ 'p', "Python" },
	{ 'r', "Ruby" },
	{ 'h', "PHP" },
	{ 'l', "Perl" },
	{ 'v', "Java" },
	{ 's', "JavaScript" },
	{ 'd', ".NET" },
};

/* A label is a letter for the index in `kinds`, then the name. */
static void write_label(const char *name, enum label_kind kind, const struct profile_frame *frame,
			FILE *out)
{
	size_t index = kind;

	for (size_t i = 0; kind >= LABEL_JIT && frame->language_name && i < ARRAY_LEN(kinds); i++)
		if (strcmp(kinds[i].legend, frame->language_name) == 0)
			index = i;
	fprintf(out, "%c%s", (int)('a' + index), name);
}

static size_t kind_of(const struct box *box)
{
	return box->label ? box->label[0] - 'a' : LABEL_COMMAND;
}

static void put_xml(const char *text, size_t size, FILE *out)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<')
			fputs("&lt;", out);
		else if (text[i] == '>')
			fputs("&gt;", out);
		else if (text[i] == '&')
			fputs("&amp;", out);
		else
			putc(text[i], out);
	}
}

/* Prints two decimal places without %f, whose decimal point depends on the locale. */
static void put_decimal(const char *before, double value, const char *after, FILE *out)
{
	uint64_t hundredths = (uint64_t)(value * 200 + 1) / 2;

	fprintf(out, "%s%" PRIu64 ".%02" PRIu64 "%s", before, hundredths / 100, hundredths % 100,
		after);
}

/*
 * Returns how many bytes of the UTF-8 text fit in the columns. Characters from U+1000 on may
 * be double-width, so they count as two.
 */
static size_t bytes_in_columns(const char *text, size_t columns)
{
	size_t size = 0;

	for (; text[size]; size++) {
		unsigned char byte = text[size];
		size_t needed = (byte & 0xc0) == 0x80 ? 0 : byte > 0xe0 ? 2 : 1;

		if (needed > columns)
			break;
		columns -= needed;
	}
	return size;
}

static void put_fitted(const char *text, size_t columns, FILE *out)
{
	bool fits = !text[bytes_in_columns(text, columns)];

	put_xml(text, bytes_in_columns(text, fits ? columns : columns - 1), out);
	if (!fits)
		fputs("…", out);
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void put_box(const struct box *box, const struct boxes *boxes, const char *unit, FILE *out)
{
	const size_t kind = kind_of(box);
	const char *name = box->label ? box->label + 1 : "all";
	double scale = (double)(WIDTH - 2 * MARGIN) / boxes->total;
	double x = MARGIN + box->start * scale, width = box->count * scale;
	size_t y = HEADER_HEIGHT + (boxes->rows - 1 - box->row) * ROW_HEIGHT;
	int columns = (width - 2 * TEXT_INSET) / CHARACTER_WIDTH;

	fprintf(out, "<g class=\"%c%u\" data-span=\"%" PRIu64 " %" PRIu64 "\"><title>",
		kinds[kind].class, (unsigned)(XXH3_64bits(name, strlen(name)) % SHADES), box->start,
		box->count);
	put_xml(name, strlen(name), out);
	fprintf(out, "\n%" PRIu64 " %s%s", box->count, unit, plural(box->count));
	put_decimal(", ", 100.0 * box->count / boxes->total, "%", out);
	if (kind > LABEL_USER)
		fprintf(out, ", %s", kinds[kind].legend);
	put_decimal("</title><rect x=\"", x, "\"", out);
	put_decimal(" width=\"", width, "\"", out);
	fprintf(out, " y=\"%zu\" height=\"%d\"/>", y, ROW_HEIGHT - 1);
	if (columns >= MIN_CHARACTERS) {
		put_decimal("<text x=\"", x + TEXT_INSET, "\"", out);
		fprintf(out, " y=\"%zu\">", y + 12);
		put_fitted(name, columns, out);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void put_header(const char *title, const struct profile *profile, const struct boxes *boxes,
		       const char *unit, FILE *out)
{
	bool is_used[ARRAY_LEN(kinds)] = { 0 };
	size_t x = MARGIN;

	fprintf(out, "<g id=\"header\"><rect class=\"paper\" width=\"100%%\" height=\"%d\"/>\n",
		HEADER_HEIGHT - 4);
	fprintf(out, "<text id=\"heading\" x=\"%d\" y=\"24\">", MARGIN);
	put_fitted(title, 72, out);
	fputs("</text>\n", out);
	vec_each (box, &boxes->list)
		is_used[kind_of(box)] = true;
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		if (!is_used[i])
			continue;
		fprintf(out,
			"<g class=\"%c0\"><rect x=\"%zu\" y=\"52\" width=\"12\" height=\"12\"/>"
			"<text x=\"%zu\" y=\"62\">%s</text></g>\n",
			kinds[i].class, x, x + 17, kinds[i].legend);
		x += 28 + strlen(kinds[i].legend) * CHARACTER_WIDTH;
	}
	fprintf(out, "<text id=\"summary\" x=\"%d\" y=\"42\">%" PRIu64 " %s%s", MARGIN,
		boxes->total, unit, plural(boxes->total));
	if (profile->duration_ns)
		put_decimal(" in ", profile->duration_ns / 1e9, " s", out);
	fprintf(out, "%s</text></g>\n",
		boxes->is_pruned ? "; the narrowest frames are left out" : "");
}

bool svg_write(const struct profile *profile, FILE *out, struct deltac_error *err)
{
	scoped_free char *title = text_escape(profile->title ?: "Profile");
	scoped(chains_free) struct chains chains = { 0 };
	scoped(boxes_free) struct boxes boxes = { 0 };
	const char *unit = profile->is_off_cpu	? "microsecond"
			   : profile->period_ns ? "sample"
						: "call";
	size_t height;

	if (!title || !chains_build(&chains, profile, write_label) ||
	    !boxes_choose(&boxes, &chains, BUDGET_BYTES, BOX_BYTES))
		return fail_memory(err);
	height = HEADER_HEIGHT + boxes.rows * ROW_HEIGHT + MARGIN;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\""
		" viewBox=\"0 0 %d %zu\">\n<title>",
		WIDTH, height, WIDTH, height);
	put_xml(title, strlen(title), out);
	fprintf(out, "</title>\n<style><![CDATA[\n%s]]></style>\n", style);
	fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n", out);
	fprintf(out, "<g id=\"boxes\"%s>\n", boxes.is_pruned ? " data-pruned=\"\"" : "");
	vec_each (box, &boxes.list)
		put_box(box, &boxes, unit, out);
	fputs("</g>\n", out);
	put_header(title, profile, &boxes, unit, out);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
	return report_flush(out, err);
}
