/*
 * Compares an ELF file with a process's memory, live or in a core, to tell whether it is the
 * file that was mapped. Code is not compared, since debuggers and uprobes write to it.
 */
#ifndef PROCESS_EVIDENCE_H
#define PROCESS_EVIDENCE_H

#include "process/space.h"

/* Start with zeros, and add each mapping of the file. */
struct evidence {
	bool layout_differs; /* the code lies elsewhere in the file or in memory */
	bool notes_differ;
	bool has_same_id;      /* a build ID, the GNU one or Go's, was found to be equal */
	bool constants_differ; /* in the first page or the unwind tables */
};

void evidence_add(struct evidence *evidence, const struct image *image,
		  const struct mapping *mapping, memory_reader *read, void *context);

/* With the same build ID, the file may have been stripped or had its rpath edited. */
static inline bool evidence_refutes(const struct evidence *evidence)
{
	return evidence->layout_differs || evidence->notes_differ ||
	       (evidence->constants_differ && !evidence->has_same_id);
}

#endif
