/* How `symbolize` and `stack` show a function and its place in the source. */
#ifndef CMD_SOURCE_FRAMES_H
#define CMD_SOURCE_FRAMES_H

#include <limits.h>

#include "output.h"
#include "symbols/source_frame.h"

/* An object with `source` and `line`, each of which is null if it is not known. */
static inline json_t *json_source_line(const struct source_frame *frame)
{
	return json_pack("{s:o?, s:o?}", "source", frame->source ? json_name(frame->source) : NULL,
			 "line", frame->line ? json_integer(frame->line) : NULL);
}

/* The same, after `function` and `system_name`. */
static inline json_t *json_source_frame(const struct source_frame *frame)
{
	return json_merged(json_pack("{s:o, s:o?}", "function", json_name(frame->function),
				     "system_name",
				     frame->system_name ? json_name(frame->system_name) : NULL),
			   json_source_line(frame));
}

struct line_text {
	char text[PATH_MAX + 16];
};

/* " at FILE:LINE", " at FILE" or "". */
static inline const char *source_line_text(const struct source_frame *frame, struct line_text *out)
{
	if (!frame->source)
		return "";
	snprintf(out->text, sizeof(out->text), frame->line ? " at %.4095s:%u" : " at %.4095s",
		 frame->source, frame->line);
	return out->text;
}

#endif
