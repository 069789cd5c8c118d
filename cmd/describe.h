/* Rules, blobs and coverage as text and as JSON, the same for every command. */
#ifndef CMD_DESCRIBE_H
#define CMD_DESCRIBE_H

#include "deltas/blob.h"
#include "deltas/combine.h"
#include "output.h"

/* The answer and its flags, and a newline. */
void print_rule(const struct arch *arch, const struct deltac_rule *rule, bool long_form);
json_t *json_rule(const struct arch *arch, const struct deltac_rule *rule);

struct long_text {
	char text[384];
};

/* These take the details, or NULL where only the header was read. */
struct long_text coverage_text(const struct blob_info *info, const struct coverage *details);
json_t *json_blob_info(const struct blob_info *info, const struct coverage *details);

struct long_text sources_text(unsigned int sources);
json_t *json_sources(unsigned int sources);

/* Says so, with the likely remedy, if the file's own tables leave much of it out. */
void warn_of_low_coverage(const char *path, const struct blob_info *info);

#endif
