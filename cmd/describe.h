/*
 * Formats rules, blob headers and coverage as text and as JSON, so that all commands agree.
 * Text is returned by value. The caller owns the reference to each json_t.
 */
#ifndef CMD_DESCRIBE_H
#define CMD_DESCRIBE_H

#include "deltas/blob.h"
#include "deltas/combine.h"
#include "output.h"

/*
 * Prints a rule and a newline. long_form adds the extra register and the rule's source; the
 * source of an inferred rule is always shown.
 */
struct long_text rule_line(const struct arch *arch, const struct deltac_rule *rule, bool long_form);
json_t *json_rule(const struct arch *arch, const struct deltac_rule *rule);

struct long_text {
	char text[384];
};

/* In these two, `details` is NULL if only the blob's header was read. */
struct long_text coverage_text(const struct blob_info *info, const struct coverage *details);
json_t *json_blob_info(const struct blob_info *info, const struct coverage *details);

struct long_text sources_text(unsigned int sources);
/* How much of the CFI was checked against the code: "all", "assembly" or "none". */
const char *checked_text(const struct blob_info *info);
json_t *json_sources(unsigned int sources);

/* Warns, and suggests a remedy, if much of the file's code has no unwind table. */
void warn_of_low_coverage(const char *path, const struct blob_info *info);

#endif
