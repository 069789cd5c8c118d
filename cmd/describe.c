/* Formats rules, blob headers and coverage as text and as JSON. */
#include "describe.h"

#include <stdarg.h>

#include "base/text.h"

/* Start-up code alone leaves a few hundred bytes of any small file without CFI. */
#define LOW_COVERAGE_PERCENT 80
#define LOW_COVERAGE_MIN_BYTES 1024

static void PRINTF_LIKE(2, 3) append(struct long_text *out, const char *format, ...)
{
	size_t used = strlen(out->text);
	va_list args;

	va_start(args, format);
	vsnprintf(out->text + used, sizeof(out->text) - used, format, args);
	va_end(args);
}

struct long_text rule_line(const struct arch *arch, const struct deltac_rule *rule, bool long_form)
{
	struct long_text out = { "" };

	append(&out, "%s", rule_format(arch, rule).text);
	if (long_form && rule->extra.place != DELTAC_UNTRACKED)
		append(&out, " %s=%s", arch->registers[arch->extra],
		       saved_format(arch, rule->extra).text);
	if (SOURCE_BIT(rule->source) & SOURCES_OF_CODE || (long_form && rule->source))
		append(&out, " %s", source_name(rule->source));
	return out;
}

json_t *json_rule(const struct arch *arch, const struct deltac_rule *rule)
{
	json_t *object = json_pack("{s:s, s:s?}", "rule", rule_format(arch, rule).text, "source",
				   rule->source ? source_name(rule->source) : NULL);

	if (rule->extra.place != DELTAC_UNTRACKED)
		json_object_set_new(object, arch->registers[arch->extra],
				    json_string(saved_format(arch, rule->extra).text));
	return object;
}

static uint64_t none_bytes(const struct blob_info *info)
{
	return info->code_bytes - info->covered_bytes - info->unsupported_bytes;
}

struct long_text coverage_text(const struct blob_info *info, const struct coverage *details)
{
	uint64_t code = info->code_bytes;
	struct long_text out = { "" };
	const char *separator = " (";

	if (!code)
		return (struct long_text){ "no code" };
	append(&out, "%s covered", percent(info->covered_bytes, code).text);
	if (info->inferred_bytes)
		append(&out, " (%s inferred)", percent(info->inferred_bytes, code).text);
	append(&out, ", %s none, %s unsupported", percent(none_bytes(info), code).text,
	       percent(info->unsupported_bytes, code).text);
	for (unsigned int why = 0; details && why < REASON_COUNT; why++) {
		if (!details->by_reason[why])
			continue;
		append(&out, "%s%s %s", separator, reason_name(why),
		       percent(details->by_reason[why], code).text);
		separator = ", ";
	}
	if (*separator == ',')
		append(&out, ")");
	return out;
}

static json_t *json_counts(const uint64_t *bytes, unsigned int count,
			   const char *(*name)(unsigned int))
{
	json_t *object = json_object();

	for (unsigned int i = 0; i < count; i++)
		if (bytes[i])
			json_object_set_new(object, name(i), json_integer((json_int_t)bytes[i]));
	return object;
}

const char *checked_text(const struct blob_info *info)
{
	if (info->sources & SOURCES_THOROUGH)
		return "all";
	return info->sources & SOURCE_BIT(DELTAC_FROM_INFERENCE) &&
			       info->revision >= FIRST_REPAIRING_REVISION
		       ? "assembly"
		       : "none";
}

json_t *json_blob_info(const struct blob_info *info, const struct coverage *details)
{
	const struct identity *identity = &info->identity;
	char id[33], build_id[2 * LIMIT_BUILD_ID_BYTES + 1];
	json_t *coverage = json_pack("{s:I, s:I, s:I, s:I, s:I}", "code_bytes", info->code_bytes,
				     "covered_bytes", info->covered_bytes, "inferred_bytes",
				     info->inferred_bytes, "none_bytes", none_bytes(info),
				     "unsupported_bytes", info->unsupported_bytes);

	if (details) {
		json_object_set_new(coverage, "by_source",
				    json_counts(details->by_source, SOURCE_OTHER + 1, source_name));
		json_object_set_new(coverage, "by_reason",
				    json_counts(details->by_reason, REASON_COUNT, reason_name));
	}
	text_hex(id, identity->id.bytes, sizeof(identity->id.bytes));
	text_hex(build_id, identity->build_id.bytes, identity->build_id.size);
	return json_pack(
		"{s:o, s:s, s:s?, s:o, s:o?, s:o?, s:s, s:i, s:i, s:o, s:s, s:i, s:i, s:i, s:o}",
		"id", json_key(file_key(&identity->id)), "full_id", id, "build_id",
		*build_id ? build_id : NULL, "digest", json_key(identity->digest), "code_digest",
		identity->code_digest ? json_key(identity->code_digest) : NULL, "excerpt_digest",
		identity->excerpt_digest ? json_sprintf("%08" PRIx32, identity->excerpt_digest)
					 : NULL,
		"machine", info->arch->name, "version", info->version, "revision", info->revision,
		"sources", json_sources(info->sources), "cfi_checked", checked_text(info), "rows",
		info->rows, "pages", info->pages, "blob_bytes", info->size, "coverage", coverage);
}

struct long_text sources_text(unsigned int sources)
{
	struct long_text out = { "" };

	for (unsigned int source = 1; source <= SOURCE_OTHER; source++)
		if (sources_include(sources, source))
			append(&out, "%s%s", *out.text ? ", " : "", source_name(source));
	return *out.text ? out : (struct long_text){ "none" };
}

json_t *json_sources(unsigned int sources)
{
	json_t *names = json_array();

	for (unsigned int source = 1; source <= SOURCE_OTHER; source++)
		if (sources_include(sources, source))
			json_array_append_new(names, json_string(source_name(source)));
	return names;
}

void warn_of_low_coverage(const char *path, const struct blob_info *info)
{
	uint64_t code = info->code_bytes;
	uint64_t own = info->covered_bytes - info->inferred_bytes + info->unsupported_bytes;
	struct long_text out = { "" };

	if (!code || (own && (100 * own >= LOW_COVERAGE_PERCENT * code ||
			      code - own < LOW_COVERAGE_MIN_BYTES)))
		return;
	if (own)
		append(&out, "low coverage: its CFI describes only %s of its code",
		       percent(own, code).text);
	else
		append(&out, "no CFI was found");
	if (info->inferred_bytes)
		append(&out, "; rules are inferred for %s",
		       percent(info->inferred_bytes, code).text);
	if (info->sources & SOURCE_BIT(DELTAC_FROM_DEBUG_FILE))
		append(&out,
		       "; rebuild it with -fasynchronous-unwind-tables, and add .cfi directives to its assembly");
	else
		append(&out,
		       "; install its debug package, name its debug files with --debug-dir, or rebuild it with -fasynchronous-unwind-tables");
	print_warning(path, out.text);
}
