/* A library exports the pointer. A program may also import it, or have it in .symtab alone. */
#include "runtimes/spans.h"

#include <string.h>

#include "runtimes/runtime.h"
#include "runtimes/tls.h"

/* Larger tables of names are not searched, since that would slow the loading of every large
 * program. */
#define MAX_SEARCHED_BYTES (16U << 20)

static const char *const symbols[] = {
	[DELTAC_OTEL_CONTEXT] = "otel_thread_ctx_v1",
	[DELTAC_ELASTIC_CORRELATION] = "elastic_apm_profiling_correlation_tls_v1",
};

static bool mentions(const byte_vec *strings, const char *name)
{
	return strings->len && memmem(strings->at, strings->len, name, strlen(name) + 1);
}

/* The names of a program's symbols, or nothing if there are too many. */
static byte_vec strings_of(const struct image *image, bool has_tls)
{
	const Elf64_Shdr *all = has_tls ? image_section(image, ".strtab") : NULL;
	const uint64_t start = dynamic_value(image, DT_STRTAB),
		       size = dynamic_value(image, DT_STRSZ);
	struct deltac_error ignored;
	byte_vec strings = { 0 };

	if (!(all && all->sh_size <= MAX_SEARCHED_BYTES
		      ? file_read_vec(image->file, all->sh_offset, all->sh_size, &strings, &ignored)
		      : size <= MAX_SEARCHED_BYTES &&
				image_read(image, (struct range){ start, start + size }, &strings,
					   &ignored)))
		strings.len = 0;
	return strings;
}

void spans_find(const struct image *image, struct deltac_tls spans[DELTAC_CONVENTIONS])
{
	const bool has_tls = image_segment(image, PT_TLS);
	scoped_free byte_vec strings =
		image_is_program(image) ? strings_of(image, has_tls) : (byte_vec){ 0 };

	for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
		const bool is_mentioned = mentions(&strings, symbols[i]);
		Elf64_Sym symbol;

		if (is_mentioned && tls_locate_import(image, symbols[i], &spans[i]))
			continue;
		if (has_tls &&
		    (is_mentioned ? runtime_symbol : dynamic_symbol)(image, symbols[i], &symbol) &&
		    ELF64_ST_TYPE(symbol.st_info) == STT_TLS && symbol.st_shndx != SHN_UNDEF)
			tls_locate(image, symbol.st_value, &spans[i]);
	}
}
